// How `smcctl check` is started.

#ifndef SMCSOCK_TOOLS_CHECK_OPTIONS_H_
#define SMCSOCK_TOOLS_CHECK_OPTIONS_H_

#include <string>

namespace smcsock::check {

// The hidden command that runs TrialMain.
inline constexpr const char* kTrialCommand = "check-trial";

struct Options {
  bool listen = false;
  std::string address;  // The server's, at both ends.
  int port = 7609;
  double seconds = 1;   // For each measurement.
  double timeout = 15;  // For connecting, and for the upgrade.
};

}  // namespace smcsock::check

#endif  // SMCSOCK_TOOLS_CHECK_OPTIONS_H_
