// Reads a stream that is partly in TCP and partly in a ring.
//
// TCP comes first, up to the ring's start. Then comes the ring. Once the writer
// has ended the ring, what is unread in it is the tail, and TCP brings the same
// bytes again. The tail is read from the ring, so that it stays readable
// whatever becomes of the writer. Its duplicates are discarded only after it
// has been read, so that the kernel can take over at any moment.
//
// A writer that cannot wait for room may cut its re-send short. TCP then lacks
// the last part of the tail, and the kernel takes over only after that.
//
// All of its state is in the ring's header, so fork relatives share one cursor.

#ifndef SMCSOCK_SMC_LEASE_STREAM_READER_H_
#define SMCSOCK_SMC_LEASE_STREAM_READER_H_

#include <cstddef>
#include <cstdint>

#include "smc/ring/ring_view.h"
#include "smc/tcp/tcp_input.h"

namespace smcsock {

class StreamReader {
 public:
  struct Status {
    size_t readable() const { return before_ring + in_ring + after_ring; }

    uint64_t tcp_offset = 0;
    uint64_t position = 0;  // In the ring.

    // What could be read now, in this order.
    size_t before_ring = 0;
    size_t in_ring = 0;
    size_t after_ring = 0;
    // Whether TCP's next byte is the first of `after_ring`.
    bool after_ring_is_next = false;

    bool reached_ring = false;  // Every byte before it has been read.
    // On RDMA, `before_ring` has bytes that came ahead of word of the start.
    bool start_overtaken = false;
    bool ring_unread = false;
    // Bytes that have been read, and that TCP has or will bring again.
    size_t duplicates = 0;
    size_t queued_duplicates = 0;

    bool end_known = false;
    bool resent = false;
    bool tcp_ended = false;
    // TCP has more bytes, or has ended, though the ring is not known to have.
    bool unexplained = false;
    // The stream cannot be read to its end without more from the writer's link.
    bool awaits_link = false;
    bool lost = false;       // That will not come.
    bool reset_due = false;  // And nothing readable would be lost by a reset.
    bool broken = false;     // The header holds impossible values.

    bool can_seal = false;
    // The kernel alone would give every remaining byte, or a reset.
    bool can_leave = false;
    bool can_never_leave = false;
    // It could leave, and no byte that is readable now would become less so.
    bool complete = false;
  };

  // `ends_by_message` is the transport's.
  StreamReader(RingView ring, bool ends_by_message, TcpInput& tcp)
      : ring_(ring), ends_by_message_(ends_by_message), tcp_(tcp) {}

  // Ask after learning how much there is to read.
  RingView ring() const { return ring_.Latest(); }
  bool ends_by_message() const { return ends_by_message_; }
  // These two make no system call.
  bool WriterHasEnded() const { return header().LoadEnd().has_value(); }
  bool finished() const { return header().finished(); }

  // Changes nothing, so it needs no lock.
  Status Inspect() const;
  // Also discards the duplicates that have arrived, and takes account of what
  // has been read from TCP behind our back.
  Status Update();

  // Before the writer may switch, and after reading from TCP.
  void SetTcpOffset(uint64_t offset);
  // Commits a read from the ring. False if a relative has read first.
  [[nodiscard]] bool Consume(uint64_t position, size_t size);

  // Asks the writer to end. Returns the position before which it need not
  // re-send.
  uint64_t RequestEnd();
  // Ends an empty ring without the writer, unless a write gets in first.
  void Seal();
  // Does without the re-send of what has arrived, for a reader whose socket
  // will take no more input. It can no longer leave with a tail.
  void Waive();
  void MarkLost() { header().outcome |= RingHeader::kLost; }
  void MarkReset() {
    header().outcome |= RingHeader::kLost | RingHeader::kReset;
  }
  // Leaves the rest to the kernel, for every relative. It fails if one of them
  // has read on from `position`.
  [[nodiscard]] bool Finish(uint64_t position);
  void FinishAnyway() { header().consumed |= RingHeader::kFinished; }

 private:
  struct Sample;

  RingHeader& header() const { return *ring_.header; }
  bool Has(uint32_t outcome) const { return (header().outcome & outcome) != 0; }
  void InspectOpenRing(const Sample& sample, Status& status) const;
  static void InspectEndedRing(const Sample& sample, Status& status);

  RingView ring_;
  bool ends_by_message_;
  TcpInput& tcp_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_LEASE_STREAM_READER_H_
