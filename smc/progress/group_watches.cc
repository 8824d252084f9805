#include "smc/progress/group_watches.h"

#include <algorithm>

namespace smcsock {

GroupWatches::GroupWatches(Reactor& reactor, linkgroup::LinkGroup& group)
    : reactor_(reactor), group_(group) {
  for (const std::shared_ptr<wr::Device>& device : group.devices()) {
    if (device->event_fd() < 0) continue;
    devices_[device.get()] =
        reactor.Share(device->event_fd(), device->EventCollector());
  }
}

bool GroupWatches::has_news() const {
  return std::ranges::any_of(
      devices_, [](const auto& entry) { return entry.first->HasEvent(); });
}

void GroupWatches::ClearNews() {
  std::erase_if(devices_, [this](const auto& entry) {
    wr::Device& device = *entry.first;
    while (device.HasEvent()) {
      const std::optional<wr::AsyncEvent> event = device.TakeEvent();
      if (!event) break;
      group_.OnDeviceEvent(device, *event);
      // Its descriptor stays readable for ever.
      if (event->kind == wr::AsyncEvent::Kind::kDeviceRemoved) return true;
    }
    return false;
  });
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
