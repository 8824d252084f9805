#include "base/reason.h"

#include <algorithm>
#include <array>

namespace smcsock {
namespace {

struct Row {
  Reason reason;
  const char* name;
  const char* text;
};

using enum Reason;
constexpr auto kRows = std::to_array<Row>({
    {kNone, "none", "accelerated"},
    {kLittleTraffic, "little_traffic", "too little traffic so far"},
    {kNegotiating, "negotiating", "the upgrade is under way"},
    {kDisabled, "disabled",
     "SMCSOCK_UPGRADE is off, a setting is bad, or ThreadSanitizer is in use"},
    {kPortExcluded, "port_excluded", "the port settings leave it out"},
    {kNoAnswer, "no_answer",
     "the peer does not answer; its own end may say why"},
    {kPeerDeclined, "peer_declined", "the peer declined"},
    {kPeerUid, "peer_uid",
     "the peer's process and its socket have different users"},
    {kPeerVersion, "peer_version", "the peer's release is incompatible"},
    {kPeerMisbehaved, "peer_misbehaved", "the peer broke the protocol"},
    {kPeerHandedBack, "peer_handed_back", "the peer handed it back"},
    {kPeerGone, "peer_gone", "the peer process is gone"},
    {kNoKey, "no_key",
     "only RDMA could reach the peer, and there is no key file"},
    {kKeyUnsafe, "key_unsafe", "others can read or write the key file"},
    {kKeyInvalid, "key_invalid", "the key file is unreadable or damaged"},
    {kKeyMismatch, "key_mismatch",
     "the peer has another key, cannot use its own, or replayed a proof"},
    {kNoRdmaDevice, "no_rdma_device", "no RDMA device reaches the peer"},
    {kNoRdmaLibrary, "no_rdma_library", "libibverbs is missing"},
    {kLockedMemory, "locked_memory", "out of locked memory: raise ulimit -l"},
    {kLinkFailed, "link_failed", "its link failed"},
    {kRingBudget, "ring_budget", "SMCSOCK_RING_BUDGET is used up"},
    {kNoDescriptors, "no_descriptors", "out of descriptors: raise ulimit -n"},
    {kNoMemory, "no_memory", "out of memory"},
    {kNoThread, "no_thread", "the process cannot start a thread"},
    {kKernel, "kernel", "the kernel refuses a call that smcsock needs"},
    {kShared, "shared", "another process uses the socket too"},
    {kPassed, "passed", "the socket was passed to another process"},
    {kExec, "exec", "another program inherits the socket"},
    {kStdio, "stdio", "stdio may use the socket"},
    {kRareCall, "rare_call", "the program makes a call that no ring serves"},
    {kUrgentData, "urgent_data", "the program sent urgent data"},
    {kSocketOption, "socket_option", "a socket option needs the kernel"},
    {kIoUring, "io_uring", "the process uses io_uring or kernel AIO"},
    {kSandbox, "sandbox", "the process changed its user, namespace or sandbox"},
    {kStalled, "stalled", "the reader stopped reading"},
    {kResizing, "resizing", "changing to a ring of another size"},
    {kIdle, "idle", "idle, so it gave its rings back"},
    {kShutdown, "shutdown", "the connection is shut down or closing"},
    {kForeignIo, "foreign_io", "something uses the socket without libc"},
    {kRequested, "requested", "the program asked for TCP"},
    {kUnseen, "unseen", "inherited, or opened without libc"},
    {kNameTaken, "name_taken", "another process holds its rendezvous name"},
    {kIpsec, "ipsec", "IPsec may protect it: its MTU is below its interface's"},
    {kTunnel, "tunnel", "it goes through a tunnel, or what may be one"},
    {kOtherRoute, "other_route",
     "its route avoids the interface that has its address"},
    {kPrivileged, "privileged", "a set-ID program does not use RDMA"},
    {kRingFull, "ring_full", "the ring was full, and TCP took the write"},
    {kShortLived, "short_lived",
     "earlier peers went too soon to gain, so it waits longer"},
    {kPaused, "paused", "smcctl pause keeps it on TCP"},
    {kOtherNamespace, "other_namespace",
     "it crosses network namespaces on this host"},
    {kSharedDir, "shared_dir", "SMCSOCK_SHARED_DIR cannot be used"},
    {kUnproven, "unproven",
     "the ends cannot prove that no proxy lies between them"},
    {kIwarp, "iwarp", "the RDMA device is iWARP, which is not supported"},
    {kPacketLoss, "packet_loss",
     "the RDMA path loses packets, and TCP is faster"},
    {kControlBlocked, "control_blocked",
     "the control connection does not get through"},
    {kNoSockDiag, "no_sock_diag", "the kernel cannot say who owns a socket"},
    {kGoRefused, "go_refused",
     "the Go program has code that smcsock does not know"},
});
static_assert(kRows.size() == kReasonCount);

Row Find(Reason reason) {
  const auto* row = std::ranges::find(kRows, reason, &Row::reason);
  return row != kRows.end()
             ? *row
             : Row{reason, "unknown", "a reason from a later release"};
}

}  // namespace

const char* ReasonName(Reason reason) { return Find(reason).name; }
const char* ReasonText(Reason reason) { return Find(reason).text; }

}  // namespace smcsock
