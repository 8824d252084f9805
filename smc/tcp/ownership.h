// Which process may upgrade a socket that several hold, and what the others
// must do before they use it. Record locks on the socket itself settle both.
//
// The process with the lease is the owner. A relative that was forked during
// the lease has a view of the ring that the owner reads, so it needs only the
// owner's writes to be back on TCP. Any other holder needs the kernel to have
// every byte in both directions, or else a copy of the tail.

#ifndef SMCSOCK_SMC_TCP_OWNERSHIP_H_
#define SMCSOCK_SMC_TCP_OWNERSHIP_H_

#include <sys/types.h>

#include <cstdint>
#include <optional>

#include "base/private_fd.h"
#include "base/reason.h"

namespace smcsock::ownership {

enum class OwnerId : uint64_t {};

// None of our locks lies in this range.
inline constexpr int64_t kFirstFreeByte = 1 << 20;
inline constexpr int64_t kEndOfFreeBytes = int64_t{1} << 58;

// What another holder waits for.
enum class Wish : uint8_t { kNothing, kWritesEnded, kEverything };

// What would go wrong for another holder if the owner vanished now. It is noted
// on the socket, and outlives the owner.
struct Hazards {
  bool sending = false;    // Accepted bytes would be missing from the stream.
  bool receiving = false;  // TCP alone would give wrong bytes, or too few.

  bool operator==(const Hazards&) const = default;
};

// For the owner.

// Fails if another process uses the socket, or it is pinned.
[[nodiscard]] bool Acquire(int fd, OwnerId owner);
// After closing a duplicate, which drops the locks, takes those that
// nobody else has taken meanwhile.
void Reacquire(int fd);
void NoteHazards(int fd, Hazards before, Hazards now);
// Whether a holder has gone ahead while the owner was stopped. Ask after noting
// the sending hazard: if not, none will until that is cleared.
bool WasOvertaken(int fd);
Wish FindWish(int fd);
// Grants kWritesEnded.
void ShareWrites(int fd);
// Whether some holder has forbidden upgrades.
bool IsPinned(int fd);
// Tells the other holders which of our descriptors has a copy of the tail.
void OfferTail(int fd, int file);
void WithdrawTail(int fd, int file);
// Grants every wish. The hazards stay.
void Release(int fd);

// For the other holders.

struct OfferedTail {
  pid_t pid;
  int file;
};
std::optional<OfferedTail> FindOfferedTail(int fd);

struct Claimed {
  // False if the owner is stopped and we go ahead without it. Then claim again
  // before the next use.
  bool locked = true;
  // The connection cannot go on, and must be reset.
  bool broken = false;
  // The owner has died or stopped without ending its lease.
  bool abandoned = false;
};
// Null if the owner must act first.
std::optional<Claimed> TryClaim(int fd, Wish wish);
// Asks the owner, and waits until TryClaim would succeed. Not for the owner.
void AwaitClaim(int fd, Wish wish, Reason reason);
// Whether another process is the owner, and has yet to grant this wish.
bool HasOwner(int fd, Wish wish);
// Forbids upgrades for as long as the socket lasts.
void Pin(int fd);

// Like tcp::Reset, and every holder can tell that the reset was ours.
bool Reset(int fd);
bool WasReset(int fd);
void ForgetReset(int fd);

// Whether a holder has deleted an epoll registration of a pinned socket. Fork
// relatives know it by the same address.
void SetDeleted(int fd, const void* registration, bool deleted);
bool IsDeleted(int fd, const void* registration);

// See TcpInput::TryLock.
[[nodiscard]] bool TryLockInput(int fd);
void UnlockInput(int fd);

// Where an owner is asked to hand back.
class RequestBox {
 public:
  struct Request {
    uint64_t inode;
    Reason reason;
  };

  // Check valid().
  RequestBox();

  bool valid() const { return static_cast<bool>(fd_); }
  int fd() const { return fd_.get(); }
  OwnerId id() const { return id_; }
  // Anyone can send one, so check FindWish.
  std::optional<Request> Take();

 private:
  OwnerId id_;
  PrivateFd fd_;
};

}  // namespace smcsock::ownership

#endif  // SMCSOCK_SMC_TCP_OWNERSHIP_H_
