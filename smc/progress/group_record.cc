#include "smc/progress/group_record.h"

#include <algorithm>
#include <utility>

#include "smc/state/publisher.h"

namespace smcsock {
namespace {

using linkgroup::LinkGroup;

state::Link Describe(const LinkGroup::LinkEntry& entry, uint32_t group_id) {
  const linkgroup::Link::Snapshot link = entry.link->Inspect();
  const wr::DeviceInfo& device = entry.link->domain()->device->info();
  state::Link record{
      .kind = state::Kind::kLink,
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
      .connections = static_cast<uint32_t>(entry.link->subscribers()),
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
      .posts = link.counters.posts,
      .work_requests = link.counters.work_requests,
      .send_completions = link.counters.send_completions,
      .receive_completions = link.counters.receive_completions,
      .wakeups = link.wakeups};
  device.name.copy(record.device.data(), record.device.size() - 1);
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

void GroupRecord::Update(LinkGroup& group) {
  for (state::Link*& link : links_) {
    if (link != nullptr && group.Find(link->number) == nullptr) Retire(link);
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
