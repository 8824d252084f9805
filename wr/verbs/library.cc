#include "wr/verbs/library.h"

#include <dlfcn.h>
#include <sys/resource.h>

#include <cstdint>

#include "base/log.h"
#include "base/mutex.h"
#include "base/private_fd.h"
#include "base/sys.h"

namespace smcsock::wr::verbs {
namespace {

enum class State : uint8_t { kUntried, kLoaded, kUnusable };

// Held around whatever takes the library's process-wide lock.
constinit Mutex mutex{LockRank::kVerbsLibrary};
constinit State state ABSL_GUARDED_BY(mutex) = State::kUntried;
constinit Functions functions{};

template <typename Function>
bool Find(void* handle, const char* name, const char* version,
          Function& function) {
  function = reinterpret_cast<Function>(dlvsym(handle, name, version));
  return function != nullptr;
}

bool Load() {
  void* handle = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) return false;
  bool found = true;
#define SMCSOCK_FIND(name, version) \
  found &= Find(handle, #name, version, functions.name);
  SMCSOCK_VERBS_FUNCTIONS(SMCSOCK_FIND)
#undef SMCSOCK_FIND
  if (!found) return false;
  functions.open =
      reinterpret_cast<decltype(functions.open)>(dlsym(handle, "open"));
  functions.write =
      reinterpret_cast<decltype(functions.write)>(dlsym(handle, "write"));
  // The first listing loads the drivers. Later ones hold the lock on
  // descriptors, where waiting for the loader's own lock could deadlock.
  if (ibv_device** list = functions.ibv_get_device_list(nullptr)) {
    functions.ibv_free_device_list(list);
  }
  return true;
}

}  // namespace

bool LoadLibrary() {
  const ForeignCall call;
  const Lock lock(mutex);
  if (state == State::kUntried) {
    state = Load() ? State::kLoaded : State::kUnusable;
  }
  return state == State::kLoaded;
}

const Functions& lib() { return functions; }

// The child has one thread, so it needs no lock.
void ResetLibraryAfterFork() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  // A thread that was in the library may have left its lock held for good.
  if (!mutex.try_lock()) state = State::kUnusable;
  mutex.ResetAfterFork();
}

void ForEachDevice(absl::FunctionRef<void(ibv_device*)> use) {
  const Lock lock(mutex);
  // Listing opens netlink and sysfs under low numbers.
  const PrivateFd::SlowOpening opening;
  ibv_device** list = functions.ibv_get_device_list(nullptr);
  if (list == nullptr) return;
  for (ibv_device** device = list; *device != nullptr; ++device) use(*device);
  functions.ibv_free_device_list(list);
}

void NoteDestroyed(int result, const char* what) {
  if (result == 0) return;
  SMCSOCK_LOG(kError,
              "cannot destroy a %s (errno %d); if its device was removed, set "
              "RDMAV_ALLOW_DISASSOC_DESTROY=1",
              what, ErrorFrom(result));
}

int CreationError() {
  const int error = errno;
  if (error == ENFILE) return EMFILE;
  if (error != ENOMEM) return error == 0 ? EIO : error;
  // The kernel says ENOMEM when pinning would pass the limit.
  rlimit limit{};
  sys::Call(SYS_prlimit64, 0, RLIMIT_MEMLOCK, nullptr, &limit);
  return limit.rlim_cur == RLIM_INFINITY ? ENOMEM : EPERM;
}

}  // namespace smcsock::wr::verbs
