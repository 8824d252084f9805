// Handles are a descriptor and a serial number, never an address, so a stale or
// wild one is refused without being followed.

#ifndef SMCSOCK_SMC_API_HANDLES_H_
#define SMCSOCK_SMC_API_HANDLES_H_

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/sys.h"
#include "smc/api/smcsock.h"
#include "smc/api/stream.h"
#include "smc/socket/fd_table.h"

namespace smcsock::api {

// What a handle stands for.
struct Entry {
  struct Streams {
    Streams(Socket& socket, int fd)
        : sender(socket, fd), receiver(socket, fd) {}
    Sender sender;
    Receiver receiver;
  };

  Socket& socket() const { return static_cast<Socket&>(*tracked); }

  int fd;
  Tracked* tracked;
  uint32_t generation;
  std::optional<Streams> streams;  // For a connection.
  // Those that it has been added to. Under the descriptor table's lock.
  std::vector<smcsock_poller*> pollers;
};

namespace handle_table {

inline constexpr int kLeafSize = 1024;

// A lookup compares the handle before it touches the entry.
struct Slot {
  std::atomic<uintptr_t> handle;
  Entry* entry;
};
using Leaf = std::array<Slot, kLeafSize>;

// Changed under the descriptor table's lock. Leaves are never freed.
inline constinit std::array<std::atomic<Leaf*>, FdTable::kSize / kLeafSize>
    leaves{};

[[gnu::always_inline]] inline Slot* SlotOf(uintptr_t handle_or_fd) {
  const size_t fd = handle_or_fd % FdTable::kSize;
  Leaf* leaf = leaves[fd / kLeafSize].load(std::memory_order_acquire);
  return leaf != nullptr ? &(*leaf)[fd % kLeafSize] : nullptr;
}

}  // namespace handle_table

// The common case of Find, for a connection. After null, ask Find.
[[gnu::always_inline]] inline Entry::Streams* QuickFind(
    smcsock_socket* handle) {
  const auto number = reinterpret_cast<uintptr_t>(handle);
  const handle_table::Slot* slot = handle_table::SlotOf(number);
  if (number == 0 || slot == nullptr ||
      slot->handle.load(std::memory_order_acquire) != number) {
    return nullptr;
  }
  Entry& entry = *slot->entry;
  const auto fd = static_cast<int>(number % FdTable::kSize);
  return entry.streams && FdTable::Get(fd) == entry.tracked &&
                 entry.tracked->generation() == entry.generation
             ? &*entry.streams
             : nullptr;
}

// `fd` is tracked. Returns the handle.
void* AddEntry(int fd, bool is_connection);
// Null, with errno set, unless the handle is live and of this kind.
Entry* FindEntry(const void* handle, Tracked::Kind kind);
bool HasEntry(int fd);
// Returns its descriptor.
int RemoveEntry(Entry& entry);
// Returns 0 or -errno, and leaves errno alone.
int CloseDescriptor(int fd);

inline Entry* Find(smcsock_socket* handle) {
  return FindEntry(handle, Tracked::Kind::kSocket);
}
inline Entry* Find(smcsock_poller* handle) {
  return FindEntry(handle, Tracked::Kind::kEpollSet);
}

// The real call, for the system-call layer.
template <typename... Arguments>
auto Real(int64_t number, Arguments... arguments) {
  return [=] { return sys::Call(number, arguments...); };
}

// Turns -errno into C's convention.
template <typename T>
T Finish(T result) {
  if (result >= 0) return result;
  errno = static_cast<int>(-result);
  return -1;
}

}  // namespace smcsock::api

#endif  // SMCSOCK_SMC_API_HANDLES_H_
