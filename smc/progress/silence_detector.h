// Tells a control channel that a firewall drops from a network that is out.
//
// A dropped channel will never deliver again, so it is closed, and its leases
// hand back over their links. In an outage the links fail too, and the channel
// is kept, since only it can carry the hand-backs when the network returns.

#ifndef SMCSOCK_SMC_PROGRESS_SILENCE_DETECTOR_H_
#define SMCSOCK_SMC_PROGRESS_SILENCE_DETECTOR_H_

#include <cstdint>
#include <memory>

#include "base/clock.h"
#include "linkgroup/control_channel.h"
#include "linkgroup/link_group.h"

namespace smcsock {

class SilenceDetector {
 public:
  static constexpr Nanos kInterval = kSecond;

  // Whether the channel is silent although a link on the same path works. It
  // looks at most once in kInterval.
  [[nodiscard]] bool ChannelIsDropped(const linkgroup::ControlChannel& channel,
                                      linkgroup::LinkGroup& group, Nanos now);

  // For either cause, at the last look.
  bool silent() const { return silent_; }
  Nanos next_look() const { return next_look_; }

 private:
  bool silent_ = false;
  Nanos next_look_ = 0;
  // The link that was pinged during this silence.
  std::weak_ptr<linkgroup::Link> pinged_;
  uint64_t ping_ = 0;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_SILENCE_DETECTOR_H_
