// The transport between hosts: the writer fills its own copy of the ring, and
// one post carries an RDMA write and the CDC that announces it.

#ifndef SMCSOCK_SMC_RING_RDMA_TRANSPORT_H_
#define SMCSOCK_SMC_RING_RDMA_TRANSPORT_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "smc/ring/transport.h"

namespace smcsock {

class RdmaTransport final : public Transport {
 public:
  explicit RdmaTransport(Resources resources)
      : Transport(std::move(resources), /*posts_data=*/true) {}

  uint64_t PeerTcpRead() const override { return rx_.header->reverse_tcp_read; }
  bool Commit(size_t size) override { return Write(size, /*announce=*/true); }
  bool CommitQuietly(size_t size) override {
    return Write(size, /*announce=*/false);
  }
  bool Push() override;
  bool WritesLanded() override;
  bool ReportProgress() override;
  bool HoldsLargeRing() const override;
  bool TakeLightUse() override {
    return !used_heavily_.exchange(false, std::memory_order_relaxed);
  }

  bool ends_by_message() const override { return true; }
  bool Cut(uint64_t position) override;
  bool Announce(const Ending& ending) override;
  void OnAnnounced(const Ending& ending) override;

 private:
  Reason ConnectTx(std::shared_ptr<linkgroup::Ring> staging) override;
  bool SendStart(uint64_t tcp_offset) override;
  bool SendReport() override { return Post({}, acknowledged(), false); }
  uint64_t ChooseResendStart(bool offer_resend) override;
  uint32_t AfterCdc(Coalescing coalescing) override;
  uint32_t ScanHeader() override;

  bool Write(size_t size, bool announce);
  // Both give false if the link has no room and nothing went. Writes land in
  // any order, so only a CDC may tell of new bytes. Post may leave its CDC out.
  bool PostWithCdc(std::span<const wr::RdmaWrite> writes, uint64_t produced,
                   bool changed);
  bool Post(std::span<const wr::RdmaWrite> writes, uint64_t produced,
            bool changed);
  bool NotePosted(std::optional<uint64_t> posted, uint64_t consumed);
  // The cursors are those that a ring's writer knows of.
  void NoteUse(uint64_t produced, uint64_t consumed);
  wr::RdmaWrite DataWrite(MutableBytes piece) const;
  wr::RdmaWrite HeaderWrite(size_t offset, std::span<uint64_t> words) const;

  std::shared_ptr<linkgroup::Ring> staging_;
  uint64_t shown_ = 0;  // How far the reader has been told to read.
  // The count of work requests that covers all of ours.
  std::atomic<uint64_t> last_post_{0};
  std::atomic<bool> used_heavily_{false};  // For TakeLightUse.
  // For ReportProgress.
  uint64_t reported_at_last_tick_ = 0;
  uint64_t reported_tcp_read_ = 0;
  // The latest Ending, if the link had no room for it.
  std::optional<Ending> refused_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_RING_RDMA_TRANSPORT_H_
