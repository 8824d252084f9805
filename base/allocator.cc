// operator new and delete, private to the shared library that links this.

#include "base/allocator.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <span>
#include <utility>

#include "base/signal_deferral.h"
#include "base/sys.h"

// Sanitizers must see every allocation.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

namespace smcsock {
namespace {

// Blocks are powers of two, and go back to a free list. Larger ones are mapped.
constexpr size_t kLargestBlock = 64 << 10;
constexpr size_t kChunkSize = 256 << 10;
constexpr size_t kReserveSize = 512 << 10;

// Just before each allocation.
struct Header {
  void* block;
  size_t size;  // 0 for a large one from the reserve, which is never reused.
};

constinit std::array<void*, std::bit_width(kLargestBlock)> free_lists{};
constinit std::span<std::byte> chunk;
alignas(Header) constinit std::array<std::byte, kReserveSize> reserve{};
constinit size_t reserve_used = 0;

std::byte* Map(size_t size) {
  const int64_t address =
      sys::Call(SYS_mmap, nullptr, size, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address < 0) memory_was_refused = true;
  return address < 0 ? nullptr : reinterpret_cast<std::byte*>(address);
}

void* FromReserve(size_t size) {
  if (size > kReserveSize - reserve_used) std::abort();
  return &reserve[std::exchange(reserve_used, reserve_used + size)];
}

Header TakeBlock(size_t size) {
  const SignalDeferral deferral;
  const Lock lock(allocator_mutex);
  size = std::bit_ceil(size);
  if (size > kLargestBlock) {
    void* mapped = Map(size);
    return mapped != nullptr ? Header{mapped, size}
                             : Header{FromReserve(size), 0};
  }
  void*& head = free_lists[std::countr_zero(size)];
  if (head != nullptr)
    return {std::exchange(head, *static_cast<void**>(head)), size};
  if (chunk.size() < size) {
    std::byte* mapped = Map(kChunkSize);
    if (mapped == nullptr) return {FromReserve(size), size};
    chunk = {mapped, kChunkSize};
  }
  return {std::exchange(chunk, chunk.subspan(size)).data(), size};
}

void* Allocate(size_t size, size_t alignment) {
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
  if (header.size > kLargestBlock) {
    sys::Call(SYS_munmap, header.block, header.size);
  } else if (header.size != 0) {
    const SignalDeferral deferral;
    const Lock lock(allocator_mutex);
    *static_cast<void**>(header.block) =
        std::exchange(free_lists[std::countr_zero(header.size)], header.block);
  }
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
