#include "smc/progress/group_watches.h"

#include <algorithm>

namespace smcsock {

GroupWatches::GroupWatches(Reactor& reactor, linkgroup::LinkGroup& group)
    : reactor_(reactor), group_(group) {
  for (const std::shared_ptr<wr::Device>& device : group.devices()) {
    if (device->event_fd() < 0) continue;
    devices_.try_emplace(device.get(), reactor, device->event_fd(),
                         [this, raw = device.get()] { ServeDevice(*raw); });
  }
}

void GroupWatches::ServeDevice(wr::Device& device) {
  has_news_ = true;
  while (const auto event = device.TakeEvent()) {
    group_.OnDeviceEvent(device, *event);
    if (event->kind == wr::AsyncEvent::Kind::kDeviceRemoved) {
      // Its descriptor stays readable for ever.
      devices_.erase(&device);
      return;
    }
  }
}

void GroupWatches::WatchLink(const std::shared_ptr<linkgroup::Link>& link) {
  if (group_.Find(*link) == nullptr ||
      std::ranges::count(links_, link, &LinkWatch::link) != 0) {
    return;
  }
  LinkWatch& entry = links_.emplace_back();
  entry.link = link;
  entry.watch.emplace(reactor_, link->channel_fd(),
                      [raw = link.get()] { raw->TakeEvents(); });
  link->AddSleeper();
  link->Arm();
}

void GroupWatches::ForgetDroppedLinks() {
  links_.remove_if([this](const LinkWatch& entry) {
    return group_.Find(*entry.link) == nullptr;
  });
}

}  // namespace smcsock
