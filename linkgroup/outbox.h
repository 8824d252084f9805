// The sending side of a control channel: any thread may send, and none blocks.

#ifndef SMCSOCK_LINKGROUP_OUTBOX_H_
#define SMCSOCK_LINKGROUP_OUTBOX_H_

#include <deque>
#include <memory>

#include "base/bytes.h"
#include "base/mutex.h"
#include "base/private_fd.h"
#include "linkgroup/control_channel.h"

namespace smcsock::linkgroup {

class Outbox {
 public:
  explicit Outbox(ControlChannel* channel);
  ~Outbox();
  Outbox(const Outbox&) = delete;
  Outbox& operator=(const Outbox&) = delete;

  // Queues what the channel will not take. Then somebody must Flush.
  void Send(Bytes message, PrivateFd fd = {});
  // Returns whether everything is out, or never will be.
  bool Flush();
  // Nothing here bounds the queue, so the owner closes a channel that fills it.
  size_t queued();
  // Before the channel is destroyed. Later messages are dropped.
  void Close();

  // Flushes every outbox. Returns whether the process could now end without a
  // message being lost.
  static bool AllDelivered();
  static void ResetAfterFork();

 private:
  bool Delivered();

  Mutex mutex_{LockRank::kOutbox};
  ControlChannel* channel_ ABSL_GUARDED_BY(mutex_);
  std::deque<ControlMessage> queue_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace smcsock::linkgroup

#endif  // SMCSOCK_LINKGROUP_OUTBOX_H_
