// Keeps real-time signals in the order in which they were sent.
//
// A postponed signal is queued again, behind any that were sent after it. So
// its details are kept here, and what is queued is only a reminder. Whichever
// signal of that number comes next, the kept ones are handled first.
//
// All of this is for signal handlers, and concerns the calling thread.

#ifndef SMCSOCK_PRELOAD_SIGNAL_ORDER_H_
#define SMCSOCK_PRELOAD_SIGNAL_ORDER_H_

#include <csignal>

namespace smcsock::preload::signal_order {

// Keeps the signal and turns `info` into a reminder. It does neither if such
// signals do not queue, if this is a reminder already, or if there is no room.
void Keep(siginfo_t& info);
bool IsReminder(const siginfo_t& info);

bool HasKept(int number);
// Moves the oldest kept signal of that number to `info`, if there is one.
bool TakeOldest(int number, siginfo_t& info);

}  // namespace smcsock::preload::signal_order

#endif  // SMCSOCK_PRELOAD_SIGNAL_ORDER_H_
