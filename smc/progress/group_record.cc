#include "smc/progress/group_record.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "smc/protocol/four_tuple.h"
#include "smc/state/publisher.h"

namespace smcsock {
namespace {

using linkgroup::LinkGroup;

state::Link Describe(const LinkGroup::LinkEntry& entry, uint32_t group_id) {
  const linkgroup::Link::Snapshot link = entry.link->Inspect();
  const wr::DeviceInfo& device = entry.link->domain()->device->info();
  state::Link record{.kind = state::Kind::kLink,
                     .number = entry.link->number(),
                     .qp_state = static_cast<uint8_t>(link.attr.state),
                     .port = device.port,
                     .group_id = group_id,
                     .gid = link.local.address.gid,
                     .peer_gid = link.peer.address.gid,
                     .qpn = static_cast<uint32_t>(link.local.qpn),
                     .peer_qpn = static_cast<uint32_t>(link.peer.qpn),
                     .psn = link.local.psn.value(),
                     .peer_psn = link.peer.psn.value(),
                     .mtu = wr::MtuBytes(link.local.mtu),
                     .connections = static_cast<uint32_t>(entry.connections()),
                     .access = link.attr.access,
                     .max_send_wr = link.capacity.max_send_wr,
                     .max_recv_wr = link.capacity.max_recv_wr,
                     .max_inline_data = link.capacity.max_inline_data,
                     .pkey_index = link.attr.pkey_index,
                     .max_rd_atomic = link.attr.max_rd_atomic,
                     .max_dest_rd_atomic = link.attr.max_dest_rd_atomic,
                     .min_rnr_timer = link.attr.min_rnr_timer,
                     .timeout = link.attr.timeout,
                     .retry_cnt = link.attr.retry_cnt,
                     .rnr_retry = link.attr.rnr_retry,
                     .rings_in_use = static_cast<uint32_t>(entry.pool.in_use()),
                     .rings_free = static_cast<uint32_t>(entry.pool.free()),
                     .ring_bytes = entry.pool.bytes(),
                     .flow_label = device.path.flow_label,
                     .pkey = device.path.pkey,
                     .traffic_class = device.path.traffic_class,
                     .service_level = device.path.service_level,
                     .hop_limit = device.path.hop_limit,
                     .packet_lifetime = device.path.packet_lifetime,
                     .global_route = device.global_route,
                     .gid_index = device.gid_index,
                     .posts = link.counters.posts,
                     .work_requests = link.counters.work_requests,
                     .send_completions = link.counters.send_completions,
                     .receive_completions = link.counters.receive_completions,
                     .wakeups = link.wakeups};
  device.name.copy(record.device.data(), record.device.size() - 1);
  device.interface.copy(record.interface.data(), record.interface.size() - 1);
  return record;
}

template <typename T>
void Put(T*& block, const T& value) {
  if (block == nullptr)
    block = static_cast<T*>(state::AllocateBlock(value.kind));
  if (block != nullptr) *block = value;
}

}  // namespace

GroupRecord::~GroupRecord() {
  for (state::Link*& link : links_) Retire(link);
  state::FreeBlock(group_);
}

void GroupRecord::Retire(state::Link*& record) {
  state::FreeBlock(std::exchange(record, nullptr));
}

void GroupRecord::NoteChannel(const linkgroup::ControlChannel* channel,
                              bool silent) {
  description_.control = channel == nullptr ? state::Control::kClosed
                         : silent           ? state::Control::kSilent
                                            : state::Control::kOpen;
  if (channel == nullptr || !channel->CanFallSilent() ||
      description_.control_port != 0) {
    return;
  }
  if (const auto ends = FourTuple::Of(channel->fd(), /*is_opener=*/true)) {
    description_.control_address = ends->opener.address;
    description_.control_port = ends->opener.port;
    description_.peer_control_port = ends->acceptor.port;
  }
}

void GroupRecord::Update(LinkGroup& group) {
  for (state::Link*& link : links_) {
    if (link != nullptr && group.Find(link->number) == nullptr) Retire(link);
  }
  static_assert(LinkGroup::kFailuresKept ==
                std::tuple_size_v<decltype(state::Group::failed_links)>);
  state::FailedLink* failure = description_.failed_links.data();
  for (const auto& [number, device, cause] : group.failed_links()) {
    *failure = {number, device->info().port, static_cast<uint8_t>(cause)};
    device->info().name.copy(failure->device.data(),
                             failure->device.size() - 1);
    ++failure;
  }
  description_.connections = 0;
  for (const LinkGroup::LinkEntry& entry : group.links()) {
    const state::Link record = Describe(entry, description_.id);
    description_.connections += record.connections;
    auto* slot = std::ranges::find_if(links_, [&](const state::Link* link) {
      return link != nullptr && link->number == record.number;
    });
    if (slot == links_.end()) slot = std::ranges::find(links_, nullptr);
    if (slot != links_.end()) Put(*slot, record);
  }
  description_.most_links = std::max(
      description_.most_links, static_cast<uint8_t>(group.links().size()));
  if (group.links().empty()) {
    state::FreeBlock(std::exchange(group_, nullptr));
  } else {
    Put(group_, description_);
  }
}

}  // namespace smcsock
