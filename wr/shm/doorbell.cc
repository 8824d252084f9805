#include "wr/shm/doorbell.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <iterator>
#include <string_view>

#include "base/clock.h"
#include "base/linger_guard.h"
#include "base/sys.h"

namespace smcsock::wr::shm {
namespace {

struct BellAddress {
  explicit BellAddress(uint64_t number) {
    constexpr std::string_view kPrefix = "smcsock/bell/";
    constexpr int kHex = 16;
    char* end = std::ranges::copy(kPrefix, &address.sun_path[1]).out;
    end = std::to_chars(end, std::end(address.sun_path), number, kHex).ptr;
    size = static_cast<socklen_t>(end - reinterpret_cast<char*>(&address));
  }

  sockaddr_un address{.sun_family = AF_UNIX};
  socklen_t size;
};

}  // namespace

int Doorbell::Open() {
  fd_ = PrivateFd::Open([] {
    return sys::Call(SYS_socket, AF_UNIX,
                     SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  });
  if (!fd_) return EMFILE;
  if (!RefuseDescriptors(fd())) fd_.MarkExposed();
  number_ = sys::Random64();
  const BellAddress name(number_);
  return static_cast<int>(-sys::Call(SYS_bind, fd(), &name.address, name.size));
}

void Doorbell::Ring(uint64_t number) const {
  const BellAddress name(number);
  sys::Call(SYS_sendto, fd(), nullptr, 0, MSG_DONTWAIT | MSG_NOSIGNAL,
            &name.address, name.size);
}

bool Doorbell::Silence() const {
  constexpr int kBatch = 4;
  // Whoever keeps ringing must not keep us here.
  constexpr Nanos kLongest = 5 * kMillisecond;
  std::array<mmsghdr, kBatch> messages{};
  const LingerGuard guard(fd_.exposed());
  bool rung = false;
  for (const Nanos end = Now() + kLongest;;) {
    const int64_t taken = sys::Call(SYS_recvmmsg, fd(), messages.data(), kBatch,
                                    MSG_DONTWAIT, nullptr);
    rung |= taken > 0;
    if (taken < kBatch || Now() >= end) break;
  }
  return rung;
}

}  // namespace smcsock::wr::shm
