// Why a connection is on TCP.

#ifndef SMCSOCK_BASE_REASON_H_
#define SMCSOCK_BASE_REASON_H_

#include <cstddef>
#include <cstdint>

namespace smcsock {

// The numbers travel in Declines and in published state: only append.
enum class Reason : uint8_t {
  kNone,
  kLittleTraffic,
  kNegotiating,
  kDisabled,
  kPortExcluded,
  kNoAnswer,
  kPeerDeclined,
  kPeerUid,
  kPeerVersion,
  kPeerMisbehaved,
  kPeerHandedBack,
  kPeerGone,
  kNoKey,
  kKeyUnsafe,
  kKeyInvalid,
  kKeyMismatch,
  kNoRdmaDevice,
  kNoRdmaLibrary,
  kLockedMemory,
  kLinkFailed,
  kRingBudget,
  kNoDescriptors,
  kNoMemory,
  kNoThread,
  kKernel,
  kShared,
  kPassed,
  kExec,
  kStdio,
  kRareCall,
  kUrgentData,
  kSocketOption,
  kIoUring,
  kSandbox,
  kStalled,
  kResizing,
  kIdle,
  kShutdown,
  kForeignIo,
  kRequested,
  kUnseen,
  kNameTaken,
  kIpsec,
  kTunnel,
  kOtherRoute,
  kPrivileged,
  kRingFull,
  kShortLived,
  kPaused,
  kOtherNamespace,
  kSharedDir,
  kUnproven,
  kIwarp,
  kPacketLoss,
  kControlBlocked,
  kNoSockDiag,
  kGoRefused,
};
inline constexpr size_t kReasonCount =
    static_cast<size_t>(Reason::kGoRefused) + 1;

// A stable identifier, such as "no_answer".
const char* ReasonName(Reason reason);
// The same in words. Both accept numbers from a later release.
const char* ReasonText(Reason reason);

}  // namespace smcsock

#endif  // SMCSOCK_BASE_REASON_H_
