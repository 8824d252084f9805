// The eventfds by which threads wake each other. Each sleep or short lease
// needs one, so they are kept for as long as the progress thread runs.

#ifndef SMCSOCK_SMC_WAIT_SPARE_ALARMS_H_
#define SMCSOCK_SMC_WAIT_SPARE_ALARMS_H_

#include "base/private_fd.h"

namespace smcsock::spare_alarms {

// Invalid on failure.
PrivateFd Take();
// It must be silent.
void GiveBack(PrivateFd alarm);

void StartKeeping();
void StopKeeping();
void ResetAfterFork();

}  // namespace smcsock::spare_alarms

#endif  // SMCSOCK_SMC_WAIT_SPARE_ALARMS_H_
