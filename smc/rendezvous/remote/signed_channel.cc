#include "smc/rendezvous/remote/signed_channel.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "base/sys.h"
#include "smc/rendezvous/remote/control_socket.h"

namespace smcsock::remote {

using linkgroup::kMaxControlMessage;

SignedChannel::SignedChannel(PrivateFd socket, const key::Key& sending_key,
                             const key::Key& receiving_key)
    : socket_(std::move(socket)), out_{sending_key}, in_{receiving_key} {}

SignedChannel::~SignedChannel() {
  (void)Flush();
  // Closing with unread input would reset, and drop our last messages.
  sys::Call(SYS_recvfrom, fd(), nullptr, INT_MAX, MSG_DONTWAIT | MSG_TRUNC);
}

SignedChannel::Result SignedChannel::Send(Bytes message, int fd) {
  if (message.size() > kMaxControlMessage || fd >= 0) return Result::kClosed;
  if (const Result earlier = Flush(); earlier != Result::kDone) return earlier;

  const size_t tag_at = kMessageAt + message.size();
  PutField<8>(out_.buffer, 0, out_.frames);
  PutField<2>(out_.buffer, kLengthAt, message.size());
  std::ranges::copy(message, &out_.buffer[kMessageAt]);
  PutArray(out_.buffer, tag_at,
           Sign(out_.key, Bytes(out_.buffer).first(tag_at)));
  out_.done = kLengthAt;
  out_end_ = tag_at + kTagSize;

  const Result result = Flush();
  if (out_.done == kLengthAt) {  // The socket took nothing, so neither do we.
    out_end_ = kLengthAt;
    return result;
  }
  ++out_.frames;
  return result == Result::kClosed ? Result::kClosed : Result::kDone;
}

SignedChannel::Result SignedChannel::Flush() {
  return WriteRest(fd(), Bytes(out_.buffer).first(out_end_), out_.done);
}

// Input that meets a closed socket resets it, and that drops what the peer has
// not acknowledged.
bool SignedChannel::Delivered() const {
  int queued = 0;
  sys::Call(SYS_ioctl, fd(), SIOCOUTQ, &queued);
  return queued == 0 || sys::PollNow(fd(), POLLRDHUP) != 0;
}

bool SignedChannel::Silent() const { return IsSilent(fd()); }

// A bad frame stays in the buffer, so every later call refuses it again.
SignedChannel::Result SignedChannel::Receive(
    linkgroup::ControlMessage& message) {
  const MutableBytes buffer = in_.buffer;
  Result result = ReadRest(fd(), buffer.first(kMessageAt), in_.done);
  if (result != Result::kDone) return result;
  const size_t size = GetField<2>(buffer, kLengthAt);
  if (size > kMaxControlMessage) return Result::kClosed;

  const size_t tag_at = kMessageAt + size;
  result = ReadRest(fd(), buffer.first(tag_at + kTagSize), in_.done);
  if (result != Result::kDone) return result;
  PutField<8>(buffer, 0, in_.frames);
  if (!Verify(in_.key, buffer.first(tag_at),
              GetArray<kTagSize>(buffer, tag_at))) {
    return Result::kClosed;
  }
  std::ranges::copy(buffer.subspan(kMessageAt, size), message.data.begin());
  message.size = size;
  message.fd.Reset();
  ++in_.frames;
  in_.done = kLengthAt;
  return Result::kDone;
}

}  // namespace smcsock::remote
