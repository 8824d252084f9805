// smcctl check: tries the whole path between two hosts.
//
// The two commands talk over a plain TCP connection, on which they also measure
// TCP. Each then starts smcctl again with the library preloaded, for a trial of
// a real accelerated connection. Both print the same report.

#ifndef SMCSOCK_TOOLS_CHECK_CHECK_H_
#define SMCSOCK_TOOLS_CHECK_CHECK_H_

#include "tools/check/options.h"

namespace smcsock::check {

// Both return the exit status.
int Main(const Options& options);
int TrialMain();

}  // namespace smcsock::check

#endif  // SMCSOCK_TOOLS_CHECK_CHECK_H_
