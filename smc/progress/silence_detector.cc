#include "smc/progress/silence_detector.h"

#include <optional>

namespace smcsock {

bool SilenceDetector::ChannelIsDropped(const linkgroup::ControlChannel& channel,
                                       linkgroup::LinkGroup& group, Nanos now) {
  if (now < next_look_) return false;
  next_look_ = now + kInterval;
  silent_ = channel.Silent();
  if (!silent_) {
    pinged_.reset();
    return false;
  }
  if (const auto link = pinged_.lock()) return link->Completed(ping_);
  for (const linkgroup::LinkGroup::LinkEntry& entry : group.links()) {
    // The first device is the one that the channel's route leads to.
    if (!entry.link->active() ||
        entry.link->domain()->device != group.devices().front()) {
      continue;
    }
    if (const std::optional<uint64_t> ping = entry.link->Ping()) {
      pinged_ = entry.link;
      ping_ = *ping;
      break;
    }
  }
  return false;
}

}  // namespace smcsock
