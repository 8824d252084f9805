// Some programs give select their descriptor limit with ordinary fd_sets. The
// kernel forgives that while its table is small, but our high numbers have
// grown it, so it would read and write past the sets.

#ifndef SMCSOCK_SMC_SYSCALLS_SELECT_COUNT_H_
#define SMCSOCK_SMC_SYSCALLS_SELECT_COUNT_H_

#include "smc/wait/poll.h"

namespace smcsock::syscalls {

// The count to use: FD_SETSIZE, if the sets seem to be no larger.
int SelectCount(const SelectSets& sets);

}  // namespace smcsock::syscalls

#endif  // SMCSOCK_SMC_SYSCALLS_SELECT_COUNT_H_
