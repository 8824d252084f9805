#include "wr/drain.h"

#include <array>
#include <cerrno>
#include <span>

#include "base/sys.h"

namespace smcsock::wr {

// A flush takes its time, so an empty CQ proves nothing. But each queue
// completes in order: a marker posted last comes back last.
int Drain(QueuePair& qp, CompletionQueue& cq, Nanos timeout,
          absl::FunctionRef<void(const Completion&)> handle) {
  if (qp.remembered().state == QpState::kReset) return 0;
  if (const int error = qp.Modify({.state = QpState::kErr}, kQpState)) {
    return error;
  }
  const SendWr send{.wr_id = kDrainWrId, .flags = kSignaled};
  const RecvWr receive{.wr_id = kDrainWrId + 1};
  const SendWr* bad_send = nullptr;
  const RecvWr* bad_receive = nullptr;
  // A full queue takes its marker once some of it has been flushed.
  int send_error = ENOMEM;
  int receive_error = ENOMEM;
  const Nanos start = Now();
  size_t count = 0;
  for (int markers = 2; markers > 0 || count != 0;) {
    if (send_error == ENOMEM) send_error = qp.PostSend(&send, &bad_send);
    if (receive_error == ENOMEM) {
      receive_error = qp.PostRecv(&receive, &bad_receive);
    }
    // Some drivers take no request in ERR, and then there is none to wait for.
    for (int* error : {&send_error, &receive_error}) {
      if (*error == 0 || *error == ENOMEM) continue;
      *error = 0;
      --markers;
    }
    std::array<Completion, 16> batch{};
    count = cq.Poll(batch);
    for (const Completion& completion : std::span(batch).first(count)) {
      if (completion.qpn == qp.qpn() && completion.wr_id >= kDrainWrId) {
        --markers;
      } else {
        handle(completion);
      }
    }
    if (markers == 0 || count != 0) continue;
    if (Now() - start > timeout) return ETIMEDOUT;
    sys::SleepFor(100 * kMicrosecond);
  }
  return 0;
}

}  // namespace smcsock::wr
