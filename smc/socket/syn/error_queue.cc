#include "smc/socket/syn/error_queue.h"

#include <linux/net_tstamp.h>

#include <cstdint>
#include <cstring>

#include "base/sys.h"

namespace smcsock::syn {

StampRequest::StampRequest() {
  // Every device passes the scheduler, and not every driver stamps.
  const int flags = SOF_TIMESTAMPING_TX_SCHED;
  const cmsghdr header{CMSG_LEN(sizeof flags), SOL_SOCKET, SO_TIMESTAMPING_OLD};
  std::memcpy(bytes_.data(), &header, sizeof header);
  std::memcpy(&bytes_[CMSG_LEN(0)], &flags, sizeof flags);
}

Echoes TakeEchoes(int fd) {
  constexpr int kBatch = 4;
  constexpr size_t kLongestHeaders = 14 + 60 + 60;
  std::array<std::array<std::byte, kLongestHeaders>, kBatch> frames{};
  std::array<iovec, kBatch> pieces{};
  std::array<mmsghdr, kBatch> messages{};
  for (int i = 0; i < kBatch; ++i) {
    pieces[i] = {frames[i].data(), frames[i].size()};
    messages[i].msg_hdr = {.msg_iov = &pieces[i], .msg_iovlen = 1};
  }
  Echoes echoes;
  for (int64_t count = kBatch; count == kBatch;) {
    count = sys::Call(SYS_recvmmsg, fd, messages.data(), kBatch,
                      MSG_ERRQUEUE | MSG_DONTWAIT, nullptr);
    for (int i = 0; i < count; ++i) {
      echoes.any = true;
      const Bytes frame = Bytes(frames[i]).first(messages[i].msg_len);
      if (const auto segment = ParseEthernetFrame(frame)) echoes.last = segment;
    }
  }
  return echoes;
}

}  // namespace smcsock::syn
