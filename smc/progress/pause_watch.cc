#include "smc/progress/pause_watch.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "base/reason.h"
#include "base/sys.h"
#include "smc/socket/all_sockets.h"
#include "smc/socket/hand_back.h"
#include "smc/socket/pause.h"
#include "smc/state/publisher.h"

namespace smcsock {
namespace {

// A pipe without a writer. It reports a hang-up each time that one leaves.
int64_t OpenBell() {
  std::array<int, 2> ends{};
  const int64_t error = sys::Call(SYS_pipe2, ends.data(), O_CLOEXEC);
  if (error < 0) return error;
  sys::Call(SYS_close, ends[1]);
  return ends[0];
}

bool MustHandBack(Socket& socket) {
  if (!socket.leased()) return false;
  const Socket::Locked locked(socket);
  return socket.lease() != nullptr && !socket.lease()->tail_only() &&
         IsPaused(socket.fd());
}

// A lease that is attached after this look finds the pause by itself.
void Obey() {
  state::Header& header = state::header();
  const uint32_t generation = std::atomic_ref(header.pause.generation).load();
  if (generation == 0) return;
  ForEachSocket([](Socket& socket) {
    if (MustHandBack(socket)) {
      BeginHandBack(socket, Socket::Need::kEndLazily, Reason::kPaused);
    }
  });
  std::atomic_ref(header.pause_obeyed).store(generation);
}

}  // namespace

PauseWatch::PauseWatch(Reactor& reactor)
    : bell_(PrivateFd::Open(OpenBell)),
      watch_(reactor, bell_.get(), Obey, /*edge_triggered=*/true) {
  state::Open();
  std::atomic_ref(state::header().pause_bell).store(std::max(bell_.get(), 0));
}

PauseWatch::~PauseWatch() { state::Set(state::header().pause_bell, 0); }

}  // namespace smcsock
