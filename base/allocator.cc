// operator new and delete, private to the shared library that links this.

#include "base/allocator.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <new>
#include <span>
#include <utility>

#include "base/clock.h"
#include "base/reserve.h"
#include "base/signal_deferral.h"
#include "base/sys.h"
#include "base/unlocked_memory.h"

// Sanitizers must see every allocation.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

namespace smcsock {
namespace {

// Blocks are powers of two, and go back to a free list. Larger ones are mapped.
constexpr size_t kLargestBlock = 64 << 10;
constexpr size_t kChunkSize = 256 << 10;
constexpr Nanos kRetryPause = 10 * kMillisecond;

// Just before each allocation.
struct Header {
  void* block;
  size_t size;
};

constinit std::array<void*, std::bit_width(kLargestBlock)> free_lists
    ABSL_GUARDED_BY(allocator_mutex) = {};
constinit std::span<std::byte> chunk ABSL_GUARDED_BY(allocator_mutex);
// Only Contains may be called without the lock.
constinit Reserve reserve;

std::byte* Map(size_t size) {
  std::byte* address = MapUnlocked(MAP_PRIVATE | MAP_ANONYMOUS, -1, size, 0);
  if (address == nullptr) memory_was_refused = true;
  return address;
}

// `size` is a power of two. Null if the kernel has no more.
void* TakeMapped(size_t size) ABSL_EXCLUSIVE_LOCKS_REQUIRED(allocator_mutex) {
  if (size > kLargestBlock) return Map(size);
  void*& head = free_lists[std::countr_zero(size)];
  if (head != nullptr) return std::exchange(head, *static_cast<void**>(head));
  if (chunk.size() < size) {
    std::byte* mapped = Map(kChunkSize);
    if (mapped == nullptr) return nullptr;
    chunk = {mapped, kChunkSize};
  }
  return std::exchange(chunk, chunk.subspan(size)).data();
}

Header TakeBlock(size_t size) {
  const SignalDeferral deferral;
  const size_t rounded = std::bit_ceil(size);
  for (;;) {
    {
      const Lock lock(allocator_mutex);
      if (void* block = TakeMapped(rounded)) return {block, rounded};
      if (void* block = reserve.Take(size)) return {block, size};
    }
    // operator new cannot fail, and the process is not ours to end. So it waits
    // until another thread frees something, or the kernel has memory again.
    sys::SleepFor(kRetryPause);
  }
}

void* Allocate(size_t size, size_t alignment) {
  ++thread_allocations;
  alignment = std::max(alignment, sizeof(Header));
  const Header header = TakeBlock(size + alignment);
  const uintptr_t start =
      (reinterpret_cast<uintptr_t>(header.block) + alignment) &
      ~(alignment - 1);
  reinterpret_cast<Header*>(start)[-1] = header;
  return reinterpret_cast<void*>(start);
}

void Free(void* pointer) {
  if (pointer == nullptr) return;
  const Header header = static_cast<Header*>(pointer)[-1];
  const bool reserved = reserve.Contains(header.block);
  if (header.size > kLargestBlock && !reserved) {
    sys::Call(SYS_munmap, header.block, header.size);
    return;
  }
  const SignalDeferral deferral;
  const Lock lock(allocator_mutex);
  if (reserved) return reserve.GiveBack(header.block, header.size);
  *static_cast<void**>(header.block) =
      std::exchange(free_lists[std::countr_zero(header.size)], header.block);
}

}  // namespace

}  // namespace smcsock

// The array and nothrow forms call these.
void* operator new(size_t size) { return smcsock::Allocate(size, 1); }
void* operator new(size_t size, std::align_val_t alignment) {
  return smcsock::Allocate(size, static_cast<size_t>(alignment));
}
void operator delete(void* pointer) noexcept { smcsock::Free(pointer); }
void operator delete(void* pointer, size_t /*size*/) noexcept {
  smcsock::Free(pointer);
}
void operator delete(void* pointer, std::align_val_t /*alignment*/) noexcept {
  smcsock::Free(pointer);
}
void operator delete(void* pointer, size_t /*size*/,
                     std::align_val_t /*alignment*/) noexcept {
  smcsock::Free(pointer);
}

#endif
