// The bytes of a message. Every contender computes each byte that it sends and
// checks each byte that it receives, so that none wins by not touching them.

#ifndef SMCSOCK_TOOLS_BENCH_MESSAGE_H_
#define SMCSOCK_TOOLS_BENCH_MESSAGE_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace smcsock::bench {

// The first byte of a message.
enum class Kind : uint8_t {
  kData,  // Has no reply in a stream. All the others always have one.
  kSync,
  kStart,  // The measurement starts.
  kStop,
  kQuit,
};

// A message is a series of words that follows from its first one.
struct Message {
  static Message Number(uint64_t sequence, Kind kind) {
    return {sequence << 8 | static_cast<uint8_t>(kind)};
  }

  // `piece` lies `offset` bytes into the message.
  void Fill(size_t offset, std::span<std::byte> piece) const {
    if (offset != 0 || piece.size() != kBlock) return FillAny(offset, piece);
    FillBlock(Words{first_word, first_word + kStep}, piece.data());
  }
  bool Matches(size_t offset, std::span<const std::byte> piece) const {
    if (offset != 0 || piece.size() != kBlock) return MatchesAny(offset, piece);
    const Words wrong =
        Differences(Words{first_word, first_word + kStep}, piece.data());
    return (wrong[0] | wrong[1]) == 0;
  }

  uint64_t first_word;

 private:
  // Even with these narrow vectors, filling and checking outrun a copy between
  // cores. A small message is one block, and is handled inline.
  using Words = uint64_t __attribute__((vector_size(16)));
  static constexpr size_t kBlock = 4 * sizeof(Words);
  static constexpr uint64_t kStep = 0x9e3779b97f4a7c15;

  static void FillBlock(Words words, std::byte* block) {
#pragma GCC unroll 4
    for (size_t i = 0; i < kBlock; i += sizeof(Words), words += 2 * kStep) {
      std::memcpy(block + i, &words, sizeof(words));
    }
  }
  static Words Differences(Words words, const std::byte* block) {
    Words wrong = {};
#pragma GCC unroll 4
    for (size_t i = 0; i < kBlock; i += sizeof(Words), words += 2 * kStep) {
      Words found;
      std::memcpy(&found, block + i, sizeof(found));
      wrong |= found ^ words;
    }
    return wrong;
  }

  template <typename OnByte, typename OnBlock>
  void Generate(size_t offset, size_t size, OnByte on_byte,
                OnBlock on_block) const;
  void FillAny(size_t offset, std::span<std::byte> piece) const;
  bool MatchesAny(size_t offset, std::span<const std::byte> piece) const;
};

// For the piece that starts a message.
inline Kind KindOf(std::span<const std::byte> piece) {
  return static_cast<Kind>(piece[0]);
}

[[noreturn]] void ThrowMismatch(Message message);

inline void Verify(Message message, size_t offset,
                   std::span<const std::byte> piece) {
  if (!message.Matches(offset, piece)) ThrowMismatch(message);
}

}  // namespace smcsock::bench

#endif  // SMCSOCK_TOOLS_BENCH_MESSAGE_H_
