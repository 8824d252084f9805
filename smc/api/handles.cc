#include "smc/api/handles.h"

#include <pthread.h>

#include <array>
#include <atomic>
#include <utility>

#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/process/process.h"
#include "smc/syscalls/descriptors.h"

namespace smcsock::api {
namespace {

using handle_table::kLeafSize;
using handle_table::Leaf;
using handle_table::leaves;
using handle_table::Slot;
using handle_table::SlotOf;

constexpr int kSerialShift = 20;
static_assert(FdTable::kSize == 1 << kSerialShift);

// Under the descriptor table's lock.
constinit uintptr_t last_serial = 0;

// Under the preload, the program may have closed the descriptor itself. In a
// sandbox the table is empty, and the sockets live on as plain TCP.
bool IsCurrent(const Entry& entry) {
  return (FdTable::Get(entry.fd) == entry.tracked || !process::Tracking()) &&
         entry.tracked->generation() == entry.generation;
}

void ResetAfterFork() {
  for (const Leaf* leaf : leaves) {
    if (leaf == nullptr) continue;
    for (const Slot& slot : *leaf) {
      if (slot.entry == nullptr || !slot.entry->streams) continue;
      slot.entry->streams->sender.ResetAfterFork();
      slot.entry->streams->receiver.ResetAfterFork();
    }
  }
}

}  // namespace

void* AddEntry(int fd, bool is_connection) {
  const SignalDeferral deferral;
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    pthread_atfork(nullptr, nullptr, ResetAfterFork);
    // The preload does this when it is loaded, but this library is inert then.
    if (sys::Call(SYS_gettid) == sys::Call(SYS_getpid))
      process::WatchMainThread();
  });
  Tracked* tracked = FdTable::Get(fd);
  auto* entry = new Entry{fd, tracked, tracked->generation()};
  if (is_connection) entry->streams.emplace(entry->socket(), fd);
  uintptr_t handle = 0;
  {
    const Lock lock(FdTable::mutex());
    if (SlotOf(fd) == nullptr) leaves[fd / kLeafSize] = new Leaf{};
    handle = ++last_serial << kSerialShift | fd;
    std::swap(SlotOf(fd)->entry, entry);
    SlotOf(fd)->handle.store(handle, std::memory_order_release);
  }
  delete entry;  // One whose descriptor was closed behind our back.
  return reinterpret_cast<void*>(handle);
}

Entry* FindEntry(const void* handle, Tracked::Kind kind) {
  const auto number = reinterpret_cast<uintptr_t>(handle);
  const Slot* slot = SlotOf(number);
  if (number != 0 && slot != nullptr &&
      slot->handle.load(std::memory_order_acquire) == number &&
      IsCurrent(*slot->entry) && slot->entry->tracked->kind() == kind)
      [[likely]] {
    return slot->entry;
  }
  errno = EBADF;
  return nullptr;
}

bool HasEntry(int fd) {
  const Slot* slot = SlotOf(fd);
  return slot != nullptr && slot->handle != 0 && IsCurrent(*slot->entry);
}

int RemoveEntry(Entry& entry) {
  const SignalDeferral deferral;
  const int fd = entry.fd;
  {
    const Lock lock(FdTable::mutex());
    SlotOf(fd)->handle = 0;
    SlotOf(fd)->entry = nullptr;
  }
  delete &entry;
  return fd;
}

int CloseDescriptor(int fd) {
  const int saved = errno;
  const int result = static_cast<int>(syscalls::Close(fd, Real(SYS_close, fd)));
  errno = saved;
  return result;
}

}  // namespace smcsock::api
