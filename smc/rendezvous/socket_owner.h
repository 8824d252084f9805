// Asks the kernel, through sock_diag, who owns an end of a TCP connection.

#ifndef SMCSOCK_SMC_RENDEZVOUS_SOCKET_OWNER_H_
#define SMCSOCK_SMC_RENDEZVOUS_SOCKET_OWNER_H_

#include <sys/types.h>

#include <cstdint>
#include <optional>

#include "base/private_fd.h"
#include "base/reason.h"
#include "smc/protocol/four_tuple.h"

namespace smcsock {

struct SocketOwner {
  uid_t uid;
  uint64_t inode;
};

class SocketFinder {
 public:
  SocketFinder();

  // One that stays open, for whoever holds the control plane. Opening it costs
  // more than the rest of an upgrade's check.
  static const SocketFinder& Kept();
  static void CloseKept();
  static void ResetAfterFork();

  bool valid() const { return static_cast<bool>(netlink_); }
  // The connected socket at `self`, in this network namespace.
  std::optional<SocketOwner> Find(const Endpoint& self,
                                  const Endpoint& peer) const;
  // Why Find does not give this socket of our own, or the finder is not valid.
  Reason ExplainMissing(const Endpoint& self, const Endpoint& peer,
                        uint64_t inode) const;

 private:
  int64_t error_ = 0;
  PrivateFd netlink_;
};

// Whether the other end of our connection from `here` to `there` is in this
// network namespace.
bool IsInThisNamespace(const Endpoint& here, const Endpoint& there);

// Whether `uid` may stand for any user that our user namespace leaves unmapped.
// The first call reads /proc and keeps the answer, so make one before chroot.
bool IsAmbiguousUid(uid_t uid);
// After a change of namespace.
void ForgetUidMap();

}  // namespace smcsock

#endif  // SMCSOCK_SMC_RENDEZVOUS_SOCKET_OWNER_H_
