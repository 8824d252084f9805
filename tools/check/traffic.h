// The traffic of a check, which is the same on TCP and on a ring. The client
// leads. Everything throws Error if the connection fails.

#ifndef SMCSOCK_TOOLS_CHECK_TRAFFIC_H_
#define SMCSOCK_TOOLS_CHECK_TRAFFIC_H_

#include <functional>

#include "base/clock.h"
#include "tools/check/report.h"
#include "tools/check/sockets.h"

namespace smcsock::check {

// Has new bytes echoed, and compares them.
void Verify(const Socket& socket);
// Takes `duration` for the round trips, and for each direction of the stream.
Speed Measure(
    const Socket& socket, Nanos duration,
    const std::function<void()>& before_streams = [] {});
// Tells the server that a measurement starts or has ended.
void Mark(const Socket& socket);
void Finish(const Socket& socket);

// Serves the calls above until Finish.
void Serve(
    const Socket& socket, const std::function<void()>& on_verify = [] {},
    const std::function<void()>& on_mark = [] {});

}  // namespace smcsock::check

#endif  // SMCSOCK_TOOLS_CHECK_TRAFFIC_H_
