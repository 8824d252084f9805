// The transport on one host: the writer copies straight into the reader's ring.
// CDCs only say which ring is ready, and open the writer's window.

#ifndef SMCSOCK_SMC_RING_MAPPED_TRANSPORT_H_
#define SMCSOCK_SMC_RING_MAPPED_TRANSPORT_H_

#include <cstdint>
#include <memory>
#include <utility>

#include "smc/ring/transport.h"

namespace smcsock {

class MappedTransport final : public Transport {
 public:
  explicit MappedTransport(Resources resources)
      : Transport(std::move(resources), /*posts_data=*/false) {}

  uint64_t PeerConsumed() const override { return tx_.header->position(); }
  uint64_t PeerTcpRead() const override { return tx_.header->tcp_read; }
  bool Commit(size_t size) override;
  bool CommitQuietly(size_t size) override;
  bool Push() override { return Commit(0); }
  bool WritesLanded() override { return true; }

  bool ends_by_message() const override { return false; }
  bool Cut(uint64_t position) override;
  bool Announce(const Ending& ending) override;
  // The header says the same, and was written first.
  void OnAnnounced(const Ending& /*ending*/) override {}

  void LeaveNotices(uint32_t bits, bool silent) override;
  void Watch() override;
  void WantEvents(bool want) override;
  std::optional<int64_t> Sleep(absl::FunctionRef<bool()> ready,
                               Nanos timeout) override;
  // It does not go by kWantsFutex, which the peer could have cleared.
  void WakeSleepers() override { Wake(*rx_.header); }

 private:
  Reason ConnectTx(std::shared_ptr<linkgroup::Ring> staging) override;
  bool SendStart(uint64_t tcp_offset) override;
  bool SendReport() override;
  uint64_t ChooseResendStart(bool offer_resend) override;
  uint32_t AfterCdc(Coalescing coalescing) override;
  uint32_t ScanHeader() override;

  void AnnounceWrite(size_t size);
  void SendCdc(uint64_t produced, Coalescing coalescing, bool changed);
  void ClaimLine(size_t ahead) const;
  void ClaimLines(size_t size) const;
  bool IsWatched() const {
    return !holds_back_ &&
           tx_.header->watched.load(std::memory_order_relaxed) != 0;
  }
  void StartFollowing() {
    following_.store(++spells_, std::memory_order_release);
  }
  static void Wake(RingHeader& header);

  std::shared_ptr<std::byte> mapping_;
  uint64_t spells_ = 0;  // Under the link's lock.

  // The writer's.
  alignas(kCacheLine) uint64_t consumed_at_last_write_ = 0;
  uint32_t one_way_cdcs_ = 0;
  bool coalescing_ = false;
  bool holds_back_ = false;  // It has used CommitQuietly.
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_RING_MAPPED_TRANSPORT_H_
