#include "tools/bench/message.h"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace smcsock::bench {

// Calls on_byte(index, value) and on_block(index, first words) to cover a
// piece.
template <typename OnByte, typename OnBlock>
void Message::Generate(size_t offset, size_t size, OnByte on_byte,
                       OnBlock on_block) const {
  size_t i = 0;
  const auto word = [&] { return first_word + (offset + i) / 8 * kStep; };
  const auto bytes_until = [&](size_t end) {
    for (; i < end; ++i) {
      on_byte(i, static_cast<std::byte>(word() >> (offset + i) % 8 * 8));
    }
  };
  bytes_until(std::min(size, -offset % 8));
  for (Words words = {word(), word() + kStep}; size - i >= kBlock;
       i += kBlock, words += 8 * kStep) {
    on_block(i, words);
  }
  bytes_until(size);
}

void Message::FillAny(size_t offset, std::span<std::byte> piece) const {
  Generate(
      offset, piece.size(),
      [piece](size_t i, std::byte value) { piece[i] = value; },
      [piece](size_t i, Words words) { FillBlock(words, &piece[i]); });
}

bool Message::MatchesAny(size_t offset,
                         std::span<const std::byte> piece) const {
  Words wrong = {};
  std::byte wrong_byte{};
  Generate(
      offset, piece.size(),
      [&](size_t i, std::byte value) { wrong_byte |= piece[i] ^ value; },
      [&](size_t i, Words words) { wrong |= Differences(words, &piece[i]); });
  return (wrong[0] | wrong[1]) == 0 && wrong_byte == std::byte{};
}

void ThrowMismatch(Message message) {
  throw std::runtime_error("wrong bytes arrived in message " +
                           std::to_string(message.first_word >> 8));
}

}  // namespace smcsock::bench
