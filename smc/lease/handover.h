// Upgrade and hand-back at one end of a lease, as a state machine with no I/O.
//
// The caller reports events, asks Next for one step at a time, carries it out,
// and reports that. Positions count the bytes that have passed through a ring.
//
// With mapped rings the reader commits each read by compare-and-swap, so either
// end cuts alone by setting a bit in that word. Without, only the reader can
// cut; a writer asks it to, and if there is no answer leaves its bytes in the
// ring and names their end.

#ifndef SMCSOCK_SMC_LEASE_HANDOVER_H_
#define SMCSOCK_SMC_LEASE_HANDOVER_H_

#include <compare>
#include <cstdint>

namespace smcsock {

class Handover {
 public:
  // What this end needs, in rising order.
  enum class Need : uint8_t {
    kNothing,
    kStopSending,  // For shutdown: the other direction carries on.
    kEndLazily,    // Both directions, each when its writer gets to it.
    kEndNow,       // Both, now: the kernel is about to read the socket.
    kDiscard,      // Both, now: nobody will read the socket again.
  };

  enum class Tx : uint8_t {
    kTcp,  // Not switched yet.
    kRing,
    kAsking,     // Waiting for the reader's cut; writes wait too.
    kResending,  // From cut().
    kResent,     // The reader has yet to be told.
    kDone,
  };

  enum class Rx : uint8_t {
    kTcp,   // Not granted yet.
    kOpen,  // TCP up to the offset that the writer names, then the ring.
    kCut,   // Waiting for the writer to re-send, or to name its end.
    kDone,
  };

  enum class Step : uint8_t {
    kNone,
    kGrant,       // Tell the writer that it may switch.
    kSwitch,      // Name the TCP offset at which the ring starts.
    kCutTx,       // Set the bit in the peer's ring. Report with DidCutTx.
    kAsk,         // Ask the reader to cut.
    kResend,      // Write the bytes from cut() on to TCP.
    kTellResent,  // Tell the reader that they are there.
    kTellFinal,   // Tell the reader where the ring's bytes end.
    kCutRx,       // Take no more from the ring, and tell the writer.
    kFinishRx,    // From now on the kernel has every unread byte.
    kReset,       // Bytes cannot be delivered: reset the connection.
  };

  // What is true at this moment.
  struct Facts {
    bool may_grant = false;     // No kernel call is reading; waiters see rings.
    bool may_switch = false;    // No kernel call is writing; the link is up.
    uint64_t produced = 0;      // By us.
    uint64_t acknowledged = 0;  // Of those, known to be consumed.
    bool writes_landed = false;  // Every RDMA write has completed.
    // Whether the peer's ring has bytes that we have had neither from it nor
    // again from TCP. With mapped rings, from its header.
    bool unread = false;
    bool in_ring = false;  // Every TCP byte before the ring's has been read.
  };

  explicit Handover(bool mapped) : mapped_(mapped) {}

  // Events at this end.
  void Want(Need need);
  // The reader has not answered kAsk for a while.
  void OnPatienceOver() { impatient_ = true; }
  // The caller can wait no longer for what it wanted.
  void OnDeadline() { deadline_ = true; }
  // TCP is readable, though the writer has not said that it left the ring.
  void OnTcpInput() { tcp_input_ = true; }
  // A read met the end of the TCP stream, and ring bytes are missing from it.
  void OnShortResend();
  // The peer broke the protocol, or our own re-send failed.
  void OnFault() { fault_ = true; }

  // Events from the peer. With mapped rings the headers tell of them too.
  void OnGrant() { granted_ = true; }
  void OnAsk() { asked_ = true; }
  void OnReaderCut(uint64_t consumed);
  void OnWriterCut();
  void OnResent() { resent_ = true; }
  // Facts::unread must count up to the final position from now on.
  void OnFinal();
  void OnPeerGone() { gone_ = true; }

  Step Next(const Facts& facts) const;
  void Did(Step step, const Facts& facts);
  // `consumed` is what the word held, and `by_reader` whether the bit was set.
  void DidCutTx(uint64_t consumed, bool by_reader);

  Tx tx() const { return tx_; }
  Rx rx() const { return rx_; }
  Need need() const { return need_; }
  uint64_t cut() const { return cut_; }
  bool granted() const { return granted_; }
  bool peer_gone() const { return gone_; }
  // Whether the ring's end is known, so that reads need not be committed.
  bool draining() const { return final_; }
  bool done() const { return tx_ == Tx::kDone && rx_ == Rx::kDone; }

  auto operator<=>(const Handover&) const = default;

 private:
  Step NextTx(const Facts& facts) const;
  Step NextRx(const Facts& facts) const;

  bool mapped_;
  Tx tx_ = Tx::kTcp;
  Rx rx_ = Rx::kTcp;
  Need need_ = Need::kNothing;
  bool granted_ = false;
  bool reader_cut_ = false;
  bool asked_ = false;
  bool resent_ = false;
  bool final_ = false;
  bool gone_ = false;
  bool impatient_ = false;
  bool deadline_ = false;
  bool tcp_input_ = false;
  bool fault_ = false;
  uint64_t cut_ = 0;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_LEASE_HANDOVER_H_
