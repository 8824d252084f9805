// A message is a tag, a length and JSON. Whoever sent it is untrusted.

#ifndef SMCSOCK_TOOLS_CHECK_MESSAGES_H_
#define SMCSOCK_TOOLS_CHECK_MESSAGES_H_

#include <string>

#include "base/clock.h"
#include "tools/check/report.h"
#include "tools/check/sockets.h"

namespace smcsock::check {

// What a trial is to do. The client's times hold for both ends.
struct Plan {
  bool listen = false;
  std::string address;
  int port = 0;
  Nanos duration = 0;  // Of each measurement.
  Nanos upgrade_patience = 0;
  Nanos patience = 0;  // For any other wait.
};

// T is std::string, Host, Plan, Speed or Trial. Both throw Error.
template <typename T>
void Send(const Socket& socket, const T& message);
template <typename T>
T Receive(const Socket& socket);

}  // namespace smcsock::check

#endif  // SMCSOCK_TOOLS_CHECK_MESSAGES_H_
