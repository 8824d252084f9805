// One end of the connection that is to be accelerated, in a process of its own.

#ifndef SMCSOCK_TOOLS_CHECK_TRIAL_H_
#define SMCSOCK_TOOLS_CHECK_TRIAL_H_

#include <functional>

#include "tools/check/messages.h"
#include "tools/check/report.h"

namespace smcsock::check {

// A server calls `when_ready` once the client may connect, even if it has
// failed. The library must be in LD_PRELOAD already.
Trial RunTrial(
    const Plan& plan, const std::function<void()>& when_ready = [] {});

// What that process runs. It takes the plan on its standard input, and answers
// there.
int TrialProcess();

}  // namespace smcsock::check

#endif  // SMCSOCK_TOOLS_CHECK_TRIAL_H_
