#include "smc/rendezvous/shared/proof.h"

#include <sodium/crypto_core_ristretto255.h>
#include <sodium/crypto_hash_sha512.h>
#include <sodium/crypto_scalarmult_ristretto255.h>
#include <sodium/crypto_verify_32.h>

#include <algorithm>
#include <initializer_list>
#include <span>
#include <string_view>

#include "base/sys.h"

namespace smcsock::shared {
namespace {

// Greeting: the version, the low 4 bits of the label and the low 8 of the
// timestamp, then the sender's point and identity.
// Answer: the sender's point, identity and tag.
// Verdict: the sender's tag and tuple.
constexpr uint8_t kVersion = 1;
constexpr size_t kGreetingKeys = 3;
constexpr size_t kKeysSize = 2 * sizeof(Block);

using Digest = std::array<uint8_t, crypto_hash_sha512_BYTES>;

template <typename T>
Bytes BytesOf(const T& array) {
  return std::as_bytes(std::span(array));
}

// Every use has its own purpose, and parts of fixed sizes.
Digest Hash(std::string_view purpose, std::initializer_list<Bytes> parts) {
  crypto_hash_sha512_state state;
  crypto_hash_sha512_init(&state);
  const auto add = [&state](Bytes part) {
    crypto_hash_sha512_update(
        &state, reinterpret_cast<const uint8_t*>(part.data()), part.size());
  };
  add(BytesOf(purpose));
  std::ranges::for_each(parts, add);
  Digest digest{};
  crypto_hash_sha512_final(&state, digest.data());
  return digest;
}

std::optional<Block> RandomScalar() {
  std::array<uint8_t, crypto_core_ristretto255_NONREDUCEDSCALARBYTES> wide{};
  if (sys::Call(SYS_getrandom, wide.data(), wide.size(), 0) !=
      static_cast<int64_t>(wide.size())) {
    return std::nullopt;
  }
  Block scalar{};
  crypto_core_ristretto255_scalar_reduce(scalar.data(), wide.data());
  return scalar;
}

// Null for a bad encoding, and for the neutral element.
std::optional<Block> Multiply(const Block& scalar, const Block& point) {
  Block product{};
  if (crypto_scalarmult_ristretto255(product.data(), scalar.data(),
                                     point.data()) != 0) {
    return std::nullopt;
  }
  return product;
}

// Chooses `scalar`, and writes our point and identity to `keys`.
bool Begin(const Identity& self, const syn::Fields& syn, FileId file,
           Block& scalar, MutableBytes keys) {
  const std::array<uint64_t, 5> password = {
      syn.sequence, syn.label, syn.timestamp, file.device, file.inode};
  Block generator{};
  crypto_core_ristretto255_from_hash(
      generator.data(), Hash("smcsock generator", {BytesOf(password)}).data());
  const std::optional<Block> random = RandomScalar();
  const std::optional<Block> point =
      random ? Multiply(*random, generator) : std::nullopt;
  if (!random || !point) return false;
  scalar = *random;
  PutArray(keys, 0, *point);
  PutArray(keys, sizeof(Block), self.point);
  return true;
}

struct Agreed {
  Block openers_tag;
  Block acceptors_tag;
  uint64_t principal;
};

std::optional<Agreed> Agree(const Identity& self, const Block& scalar,
                            Bytes their_keys, Bytes greeting, Bytes answer) {
  const auto key = Multiply(scalar, GetArray<sizeof(Block)>(their_keys, 0));
  const auto pair =
      Multiply(self.secret, GetArray<sizeof(Block)>(their_keys, sizeof(Block)));
  if (!key || !pair) return std::nullopt;
  const Digest tags = Hash("smcsock tags", {BytesOf(*key), BytesOf(*pair),
                                            greeting, answer.first(kKeysSize)});
  const Digest principal = Hash("smcsock principal", {BytesOf(*pair)});
  return Agreed{GetArray<sizeof(Block)>(BytesOf(tags), 0),
                GetArray<sizeof(Block)>(BytesOf(tags), sizeof(Block)),
                GetField<8>(BytesOf(principal), 0)};
}

bool HasTag(Bytes message, size_t offset, const Block& tag) {
  return crypto_verify_32(GetArray<sizeof(Block)>(message, offset).data(),
                          tag.data()) == 0;
}

// The number nearest to `estimate` whose lowest `bits` are those of `low`.
uint32_t Nearest(uint32_t estimate, uint32_t low, int bits) {
  const uint32_t period = 1U << bits;
  const uint32_t least = estimate - period / 2;
  return least + (low - least) % period;
}

}  // namespace

std::optional<Identity> Identity::Create() {
  const std::optional<Block> secret = RandomScalar();
  Block point{};
  if (!secret ||
      crypto_scalarmult_ristretto255_base(point.data(), secret->data()) != 0) {
    return std::nullopt;
  }
  return Identity{*secret, point};
}

std::optional<Greeting> AcceptorProof::Greet(const Identity& self,
                                             const syn::Fields& syn,
                                             FileId file) {
  PutField<1>(greeting_, 0, kVersion);
  PutField<1>(greeting_, 1, syn.is_v4 ? syn.label & 15 : 0);
  PutField<1>(greeting_, 2, syn.timestamp & 255);
  if (!Begin(self, syn, file, scalar_,
             MutableBytes(greeting_).subspan(kGreetingKeys))) {
    return std::nullopt;
  }
  return greeting_;
}

std::optional<Proven> AcceptorProof::Check(const Identity& self, Bytes answer,
                                           const FourTuple& tuple,
                                           Verdict& verdict) const {
  if (answer.size() != sizeof(Answer)) return std::nullopt;
  const std::optional<Agreed> agreed =
      Agree(self, scalar_, answer, greeting_, answer);
  if (!agreed || !HasTag(answer, kKeysSize, agreed->openers_tag)) {
    return std::nullopt;
  }
  PutArray(verdict, 0, agreed->acceptors_tag);
  tuple.Encode(MutableBytes(verdict).subspan(sizeof(Block)));
  return Proven{agreed->principal, tuple};
}

std::optional<Answer> OpenerProof::Reply(const Identity& self,
                                         syn::Fields estimate, FileId file,
                                         Bytes greeting) {
  if (greeting.size() != sizeof(Greeting) ||
      GetField<1>(greeting, 0) != kVersion) {
    return std::nullopt;
  }
  if (estimate.is_v4) {
    estimate.label =
        Nearest(estimate.label, GetField<1>(greeting, 1), 4) & 0xffff;
  }
  estimate.timestamp = Nearest(estimate.timestamp, GetField<1>(greeting, 2), 8);
  Block scalar{};
  Answer answer{};
  if (!Begin(self, estimate, file, scalar, answer)) return std::nullopt;
  const std::optional<Agreed> agreed =
      Agree(self, scalar, greeting.subspan(kGreetingKeys), greeting, answer);
  if (!agreed) return std::nullopt;
  PutArray(answer, kKeysSize, agreed->openers_tag);
  expected_tag_ = agreed->acceptors_tag;
  principal_ = agreed->principal;
  return answer;
}

std::optional<Proven> OpenerProof::Check(Bytes verdict) const {
  if (!expected_tag_ || verdict.size() != sizeof(Verdict) ||
      !HasTag(verdict, 0, *expected_tag_)) {
    return std::nullopt;
  }
  return Proven{principal_, FourTuple::Decode(verdict.subspan(sizeof(Block)))};
}

}  // namespace smcsock::shared
