#include "smc/socket/syn/saved.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <optional>
#include <utility>

#include "base/clock.h"
#include "base/mutex.h"
#include "base/sys.h"

namespace smcsock::syn {
namespace {

// Returns whether the saving is ours.
bool StartSaving(Socket& listener) {
  const LockedRecord record(listener);
  if (!record) return false;
  Record::Plain& plain = record->plain;
  if (!std::exchange(plain.saving_is_decided, true)) {
    const int fd = listener.fd();
    plain.saving_is_ours =
        sys::GetIntOption(fd, IPPROTO_TCP, TCP_SAVE_SYN) == 0 &&
        sys::SetIntOption(fd, IPPROTO_TCP, TCP_SAVE_SYN, 1) == 0;
  }
  return plain.saving_is_ours;
}

// Asked once, so that the application always sees the same options.
bool HostHasRdma() {
  enum Answer : uint8_t { kUnknown, kNo, kYes };
  static constinit Relaxed<Answer> answer;
  if (answer == kUnknown) {
    answer = sys::Access("/dev/infiniband/rdma_cm", F_OK) == 0 ? kYes : kNo;
  }
  return answer == kYes;
}

bool Wanted() {
  return settings().upgrade != UpgradePolicy::kOff &&
         (Enabled() || HostHasRdma());
}

}  // namespace

void BeforeListen(Socket& listener) {
  if (Wanted()) StartSaving(listener);
}

void OnAccept(Socket& listener, Socket& accepted) {
  if (!Wanted()) return;
  const bool ours = StartSaving(listener);
  if (const LockedRecord record(accepted); record) {
    record->plain.saving_is_ours = ours;
    record->plain.accepted_at = Now();
  }
}

void FetchSaved(Socket& socket, Record& record) {
  Record::Plain& plain = record.plain;
  if (std::exchange(plain.fetched, true)) return;
  std::array<std::byte, 256> buffer{};
  socklen_t size = buffer.size();
  if (sys::Call(SYS_getsockopt, socket.fd(), IPPROTO_TCP, TCP_SAVED_SYN,
                buffer.data(), &size) < 0) {
    return;
  }
  const Bytes saved = Bytes(buffer).first(size);
  if (!plain.saving_is_ours) {
    plain.for_application.assign(saved.begin(), saved.end());
  }
  // The application may have asked for the link's header too.
  const bool framed =
      sys::GetIntOption(socket.fd(), IPPROTO_TCP, TCP_SAVE_SYN) == 2;
  const std::optional<Segment> segment =
      framed ? ParseEthernetFrame(saved) : ParsePacket(saved);
  if (!segment) return;
  plain.syn = segment->fields;
  // A timestamp that we have declined is not in the opener's later segments.
  const auto info =
      sys::GetOption<tcp_info>(socket.fd(), IPPROTO_TCP, TCP_INFO);
  if ((info.tcpi_options & TCPI_OPT_TIMESTAMPS) == 0) plain.syn->timestamp = 0;
}

bool IsSavingOption(int level, int name) {
  return level == IPPROTO_TCP &&
         (name == TCP_SAVE_SYN || name == TCP_SAVED_SYN) && Wanted();
}

int64_t SetSavingOption(Socket& socket, int name,
                        absl::FunctionRef<int64_t()> real) {
  const int64_t result = real();
  if (result != 0 || name != TCP_SAVE_SYN || socket.connected()) return result;
  if (const LockedRecord record(socket); record) {
    record->plain.saving_is_decided = false;
    record->plain.saving_is_ours = false;
  }
  return result;
}

int64_t GetSavingOption(Socket& socket, int name, void* value, socklen_t* size,
                        absl::FunctionRef<int64_t()> real) {
  const LockedRecord record(socket);
  if (!record) return -EBADF;
  Record::Plain& plain = record->plain;
  if (name == TCP_SAVED_SYN && socket.connected()) FetchSaved(socket, *record);
  // The kernel checks the arguments.
  const socklen_t room = size != nullptr ? *size : 0;
  const int64_t result = real();
  if (result != 0 || size == nullptr) return result;
  if (name == TCP_SAVE_SYN) {
    if (plain.saving_is_ours && *size > 0) std::memset(value, 0, *size);
    return 0;
  }
  if (plain.for_application.empty()) return 0;
  *size = plain.for_application.size();
  if (room < *size) return -EINVAL;
  if (value == nullptr) return -EFAULT;
  std::ranges::copy(std::exchange(plain.for_application, {}),
                    static_cast<std::byte*>(value));
  return 0;
}

}  // namespace smcsock::syn
