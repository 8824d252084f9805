#include "preload/signal_order.h"

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "base/glibc.h"
#include "base/sys.h"

namespace smcsock::preload::signal_order {
namespace {

// In si_errno, where a real signal has 0 or an errno.
constexpr int kReminder = 0x736d6373;
// The kernel passes on only this much of a siginfo_t.
constexpr size_t kInfoSize = 48;

struct Kept {
  // 0 while the place is free. A handler for another signal may interrupt at
  // any point, but touches only free places and those of its own number.
  std::atomic<int> number;
  pid_t thread;
  uint64_t order;
  std::array<std::byte, kInfoSize> info;
};

SMCSOCK_THREAD_LOCAL std::array<Kept, 8> places{};
SMCSOCK_THREAD_LOCAL std::atomic<uint64_t> next_order{0};

pid_t ThisThread() { return static_cast<pid_t>(sys::Call(SYS_gettid)); }

Kept* FindOldest(int number) {
  Kept* oldest = nullptr;
  for (Kept& place : places) {
    if (place.number != number) continue;
    if (place.thread != ThisThread()) {
      place.number = 0;  // A fork child inherits no pending signal.
    } else if (oldest == nullptr || place.order < oldest->order) {
      oldest = &place;
    }
  }
  return oldest;
}

}  // namespace

void Keep(siginfo_t& info) {
  if (info.si_signo < SIGRTMIN || IsReminder(info)) return;
  for (Kept& place : places) {
    if (int free = 0;
        !place.number.compare_exchange_strong(free, info.si_signo)) {
      continue;
    }
    place.thread = ThisThread();
    place.order = next_order++;
    std::memcpy(place.info.data(), &info, kInfoSize);
    info.si_errno = kReminder;
    return;
  }
}

bool IsReminder(const siginfo_t& info) { return info.si_errno == kReminder; }

bool HasKept(int number) { return FindOldest(number) != nullptr; }

bool TakeOldest(int number, siginfo_t& info) {
  Kept* oldest = FindOldest(number);
  if (oldest == nullptr) return false;
  info = {};
  std::memcpy(&info, oldest->info.data(), kInfoSize);
  oldest->number = 0;
  return true;
}

}  // namespace smcsock::preload::signal_order
