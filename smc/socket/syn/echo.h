// How an opener learns its own SYN.
//
// It *stamps* one write, by asking for a transmit timestamp. The kernel then
// *echoes* that segment on the socket's error queue, and the SYN follows from
// its headers and the socket's counters. The peer sees nothing of this.
//
// The kernel echoes each time that the segment passes a device, also when it is
// sent again, and an unread echo raises POLLERR. So until the segment has been
// acknowledged, every wait must go through smc/wait/echo_filter.h.

#ifndef SMCSOCK_SMC_SOCKET_SYN_ECHO_H_
#define SMCSOCK_SMC_SOCKET_SYN_ECHO_H_

#include <sys/socket.h>

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "base/clock.h"
#include "base/reason.h"
#include "smc/socket/socket.h"
#include "smc/socket/syn/record.h"

namespace smcsock::syn {

// After a connect that has worked or is under way. `began` is from before it.
void OnConnect(Socket& socket, const sockaddr* address, socklen_t size,
               Nanos began);

// Whether the next write should go to Stamp first.
inline bool ConcernsWrites(const Socket& socket) {
  const Record* record = FindRecord(socket);
  return record != nullptr && record->stamp != Record::Stamp::kUnwanted;
}
// Calls `send` if this is a good moment. It must write at most `limit` bytes
// without blocking, with the control message of `header`. Returns its count or
// -errno; or null if nothing was written, and the write should go on as usual.
using StampedSend = absl::FunctionRef<int64_t(size_t limit, msghdr header)>;
std::optional<int64_t> Stamp(Socket& socket, Record& record, StampedSend send);

// Gives kNone once the SYN is known and no more echoes can come. Otherwise it
// has a later write stamped.
Reason RequestEcho(Socket& socket, Record& record);
void OnProof(const Record& record);
// Whether an echo can still come, which a lease would take for a reset. Needs
// the send lock.
bool MayEcho(Socket& socket);

// Before the error queue becomes the application's, or code that does not come
// through us may wait on the socket. Waits briefly for the last echo.
void StopEchoes(Socket& socket);
// Calls that if the option needs it.
void BeforeOption(Socket& socket, int level, int name);

// For the waits.

// Counts the times that this process has taken echoes off a queue.
uint64_t DrainCount();
// Whether an echo may have shown on any socket since that count was `since`.
bool AnyEchoSince(uint64_t since);
// The same for one socket. Takes its echoes away.
bool EchoedSince(Socket& socket, uint64_t since);
// Whether it has POLLERR for another cause than an echo.
bool HasTrueError(Socket& socket);

}  // namespace smcsock::syn

#endif  // SMCSOCK_SMC_SOCKET_SYN_ECHO_H_
