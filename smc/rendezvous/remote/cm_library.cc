#include "smc/rendezvous/remote/cm_library.h"

#include <fcntl.h>

#include <algorithm>
#include <array>

#include "base/mutex.h"
#include "base/private_fd.h"
#include "base/sys.h"
#include "smc/rendezvous/remote/symbol.h"

namespace smcsock::remote {
namespace {

constexpr const char* kName = "librdmacm.so.1";

struct State {
  void* handle = nullptr;
  CmLibrary library{};
  // The application uses the library too, so its contexts are not ours to move.
  bool shared = false;
  // Its globals name descriptors that we have closed.
  bool stale = false;
  // The descriptors that we moved; 0 marks a free place.
  std::array<int, 64> moved{};
};
constinit State state;

bool IsLoaded() {
  void* const handle = dlopen(kName, RTLD_NOW | RTLD_NOLOAD);
  if (handle != nullptr) dlclose(handle);
  return handle != nullptr;
}

bool FindSymbols(void* handle, CmLibrary& cm) {
  return FindSymbol(handle, "rdma_create_event_channel",
                    cm.create_event_channel) &&
         FindSymbol(handle, "rdma_destroy_event_channel",
                    cm.destroy_event_channel) &&
         FindSymbol(handle, "rdma_create_id", cm.create_id) &&
         FindSymbol(handle, "rdma_destroy_id", cm.destroy_id) &&
         FindSymbol(handle, "rdma_bind_addr", cm.bind_addr) &&
         FindSymbol(handle, "rdma_listen", cm.listen) &&
         FindSymbol(handle, "rdma_resolve_addr", cm.resolve_addr) &&
         FindSymbol(handle, "rdma_resolve_route", cm.resolve_route) &&
         FindSymbol(handle, "rdma_connect", cm.connect) &&
         FindSymbol(handle, "rdma_reject", cm.reject) &&
         FindSymbol(handle, "rdma_get_cm_event", cm.get_cm_event) &&
         FindSymbol(handle, "rdma_ack_cm_event", cm.ack_cm_event);
}

// Moves a copy, so that `fd` stays good if there is no room.
void MoveHigh(int& fd) {
  auto* place = std::ranges::find(state.moved, 0);
  if (fd < 0 || PrivateFd::IsPrivate(fd) || place == state.moved.end()) return;
  PrivateFd high = PrivateFd::Open(
      [fd] { return sys::Call(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0); });
  if (!high) return;
  sys::Call(SYS_close, fd);
  fd = *place = high.Release();
}

// The library closes the context of a device that has been removed.
void ForgetClosed() {
  for (int& fd : state.moved) {
    if (fd != 0 && sys::Call(SYS_fcntl, fd, F_GETFD) < 0) {
      PrivateFd::Disown(std::exchange(fd, 0));
    }
  }
}

}  // namespace

const CmLibrary* CmLibrary::Load() {
  if (state.handle != nullptr && !state.stale) return &state.library;
  if (state.handle != nullptr) dlclose(std::exchange(state.handle, nullptr));
  state.shared = IsLoaded();
  // The application has loaded it since we did, so it cannot start afresh.
  if (state.shared && state.stale) return nullptr;
  state.stale = false;

  void* const handle = dlopen(kName, RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) return nullptr;
  if (!FindSymbols(handle, state.library)) {
    dlclose(handle);
    return nullptr;
  }
  state.handle = handle;
  // The first channel may load drivers. Later ones are opened under the lock
  // on descriptors, where waiting for the loader's own lock could deadlock.
  if (rdma_event_channel* first = state.library.create_event_channel()) {
    state.library.destroy_event_channel(first);
  }
  return &state.library;
}

void CmLibrary::Unload() {
  const Lock lock(PrivateFd::opening_mutex());
  for (const int fd : state.moved) {
    if (fd == 0) continue;
    PrivateFd::Disown(fd);
    sys::Call(SYS_close, fd);
  }
  ResetAfterFork();
}

// The private descriptors are closed for us.
void CmLibrary::ResetAfterFork() {
  state.moved = {};
  if (state.handle != nullptr && !state.shared) state.stale = true;
}

void CmLibrary::WithDevice(absl::FunctionRef<rdma_cm_id*()> call) {
  rdma_cm_id* id = nullptr;
  {
    const PrivateFd::SlowOpening opening;
    id = call();
    ForgetClosed();
  }
  if (id == nullptr || id->verbs == nullptr || state.shared) return;
  MoveHigh(id->verbs->cmd_fd);
  MoveHigh(id->verbs->async_fd);
}

}  // namespace smcsock::remote
