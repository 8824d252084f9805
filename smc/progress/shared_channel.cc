#include "smc/progress/shared_channel.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>

#include "base/arch.h"
#include "base/bytes.h"

namespace smcsock {
namespace {

constexpr size_t kOffers = 256;

struct alignas(kCacheLine) Slot {
  // The message's number in its queue, from 1. It is stored last.
  std::atomic<uint32_t> number;
  std::atomic<uint32_t> size;
  std::array<std::byte, 2 * kCacheLine - 8> bytes;
};

// Never 0, since no connection has that port.
uint64_t WordFor(const FourTuple& tuple) {
  const Bytes address = std::as_bytes(std::span(tuple.opener.address));
  return uint64_t{tuple.opener.port} << 48 |
         uint64_t{tuple.acceptor.port} << 32 |
         GetField<4>(address, address.size() - 4);
}

// Linux gives outgoing connections the even ports first.
size_t IndexFor(const FourTuple& tuple) {
  return tuple.opener.port / 2 % kOffers;
}

}  // namespace

struct SharedChannel::Queue {
  // Both are the receiver's.
  alignas(kCacheLine) std::atomic<uint32_t> taken;
  std::atomic<uint32_t> is_mapped;
  std::array<Slot, kQueueLength> slots;
};

struct SharedChannel::Layout {
  std::array<std::atomic<uint64_t>, kOffers> offers;
  std::atomic<uint32_t> offers_made;
  Queue to_server;
  Queue to_client;
};

std::unique_ptr<SharedChannel> SharedChannel::Create(PrivateFd& file) {
  file = SealedMemfd("smcsock-channel", sizeof(Layout));
  Mapping memory = Mapping::Shared(file.get(), sizeof(Layout));
  if (!memory) return nullptr;
  return std::unique_ptr<SharedChannel>(
      new SharedChannel(std::move(memory), /*is_client=*/true));
}

std::unique_ptr<SharedChannel> SharedChannel::Map(int file) {
  Mapping memory = Mapping::Untrusted(file, sizeof(Layout));
  if (!memory) return nullptr;
  return std::unique_ptr<SharedChannel>(
      new SharedChannel(std::move(memory), /*is_client=*/false));
}

SharedChannel::SharedChannel(Mapping memory, bool is_client)
    : memory_(std::move(memory)),
      layout_(*reinterpret_cast<Layout*>(memory_.data())),
      out_(is_client ? layout_.to_server : layout_.to_client),
      in_(is_client ? layout_.to_client : layout_.to_server) {
  in_.is_mapped.store(1, std::memory_order_relaxed);
}

bool SharedChannel::HasRoom() const {
  // Pairs with Receive, which has copied a slot before it counts as taken.
  return sent_ - out_.taken.load(std::memory_order_acquire) < kQueueLength &&
         out_.is_mapped.load(std::memory_order_relaxed) != 0;
}

bool SharedChannel::Send(const Notice& notice) {
  const linkgroup::ControlMessage message = notice.Encode();
  Slot& slot = out_.slots[sent_ % kQueueLength];
  if (message.size > slot.bytes.size() || !HasRoom()) return false;
  std::ranges::copy(message.bytes(), slot.bytes.begin());
  slot.size.store(message.size, std::memory_order_relaxed);
  slot.number.store(++sent_, std::memory_order_release);
  return true;
}

bool SharedChannel::HasMessage() const {
  return in_.slots[received_ % kQueueLength].number.load(
             std::memory_order_acquire) == received_ + 1;
}

std::optional<linkgroup::ControlMessage> SharedChannel::Receive() {
  if (!HasMessage()) return std::nullopt;
  const Slot& slot = in_.slots[received_ % kQueueLength];
  linkgroup::ControlMessage message{
      .size = std::min<size_t>(slot.size.load(std::memory_order_relaxed),
                               slot.bytes.size())};
  std::copy_n(slot.bytes.begin(), message.size, message.data.begin());
  in_.taken.store(++received_, std::memory_order_release);
  return message;
}

void SharedChannel::Offer(const FourTuple& tuple) {
  layout_.offers[IndexFor(tuple)].store(WordFor(tuple),
                                        std::memory_order_relaxed);
  layout_.offers_made.store(++offers_made_, std::memory_order_release);
}

bool SharedChannel::TakeNewOffers() {
  const uint32_t made = layout_.offers_made.load(std::memory_order_acquire);
  return std::exchange(offers_made_, made) != made;
}

bool SharedChannel::IsOffered(const FourTuple& tuple) const {
  return layout_.offers[IndexFor(tuple)].load(std::memory_order_relaxed) ==
         WordFor(tuple);
}

void SharedChannel::Withdraw(const FourTuple& tuple) {
  if (!IsOffered(tuple)) return;
  layout_.offers[IndexFor(tuple)].store(0, std::memory_order_relaxed);
}

}  // namespace smcsock
