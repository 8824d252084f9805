#include "smc/tcp/keep_alive.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstddef>
#include <utility>

#include "base/sys.h"
#include "base/timing.h"

namespace smcsock {
namespace {

struct Option {
  int level, name, value;
};
constexpr int kSeconds = timing::kKeepAliveInterval / kSecond;
// The most that Linux allows, so that our probes do not end a connection over
// an outage that TCP would have sat out.
constexpr int kMostProbes = 127;
// The switch comes last, so that it starts the timer with our interval.
constexpr auto kOptions = std::to_array<Option>({
    {IPPROTO_TCP, TCP_KEEPIDLE, kSeconds},
    {IPPROTO_TCP, TCP_KEEPINTVL, kSeconds},
    {IPPROTO_TCP, TCP_KEEPCNT, kMostProbes},
    {SOL_SOCKET, SO_KEEPALIVE, 1},
});

size_t IndexOf(int level, int name) {
  return std::ranges::find_if(kOptions,
                              [=](const Option& option) {
                                return option.level == level &&
                                       option.name == name;
                              }) -
         kOptions.begin();
}

}  // namespace

bool KeepAlive::Concerns(int level, int name) {
  return IndexOf(level, name) < kOptions.size();
}

void KeepAlive::Start(int fd) {
  if (std::exchange(started_, true)) return;
  for (size_t i = 0; i < kOptions.size(); ++i) {
    saved_[i] = sys::GetIntOption(fd, kOptions[i].level, kOptions[i].name);
    sys::SetIntOption(fd, kOptions[i].level, kOptions[i].name,
                      kOptions[i].value);
  }
}

void KeepAlive::Stop(int fd) {
  // A fork relative may have put them back, and changed them since.
  if (!std::exchange(started_, false) ||
      sys::GetIntOption(fd, IPPROTO_TCP, TCP_KEEPCNT) != kMostProbes) {
    return;
  }
  for (size_t i = 0; i < kOptions.size(); ++i) {
    sys::SetIntOption(fd, kOptions[i].level, kOptions[i].name, saved_[i]);
  }
}

std::optional<int> KeepAlive::Saved(int level, int name) const {
  const size_t index = IndexOf(level, name);
  return started_ && index < saved_.size() ? std::optional(saved_[index])
                                           : std::nullopt;
}

}  // namespace smcsock
