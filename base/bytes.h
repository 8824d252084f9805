// Big-endian fields at fixed offsets, as the wire formats lay them out.

#ifndef SMCSOCK_BASE_BYTES_H_
#define SMCSOCK_BASE_BYTES_H_

#include <endian.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace smcsock {

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

// The caller has checked the message's length.
template <size_t kSize>
uint64_t GetField(Bytes bytes, size_t offset) {
  static_assert(kSize <= sizeof(uint64_t));
  uint64_t value = 0;
  std::memcpy(&value, bytes.data() + offset, kSize);
  return be64toh(value) >> (8 * (sizeof value - kSize));
}

template <size_t kSize, typename T>
void PutField(MutableBytes bytes, size_t offset, T value) {
  static_assert(kSize <= sizeof(uint64_t));
  const uint64_t wire =
      htobe64(static_cast<uint64_t>(value) << (8 * (sizeof wire - kSize)));
  std::memcpy(bytes.data() + offset, &wire, kSize);
}

template <size_t kSize>
std::array<uint8_t, kSize> GetArray(Bytes bytes, size_t offset) {
  std::array<uint8_t, kSize> value{};
  std::memcpy(value.data(), bytes.data() + offset, kSize);
  return value;
}

template <size_t kSize>
void PutArray(MutableBytes bytes, size_t offset,
              const std::array<uint8_t, kSize>& value) {
  std::memcpy(bytes.data() + offset, value.data(), kSize);
}

}  // namespace smcsock

#endif  // SMCSOCK_BASE_BYTES_H_
