#include "wr/verbs/port.h"

#include <arpa/inet.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "base/private_fd.h"

namespace smcsock::wr::verbs {
namespace {

static_assert(static_cast<int>(GidType::kInfiniBand) == IBV_GID_TYPE_IB &&
              static_cast<int>(GidType::kRoceV1) == IBV_GID_TYPE_ROCE_V1 &&
              static_cast<int>(GidType::kRoceV2) == IBV_GID_TYPE_ROCE_V2);

// The largest whose packets, with all their headers, fit an interface's MTU.
Mtu RoceMtu(uint32_t interface_mtu) {
  constexpr uint32_t kHeaders = 96;
  for (const Mtu mtu : {Mtu::k4096, Mtu::k2048, Mtu::k1024, Mtu::k512}) {
    if (MtuBytes(mtu) + kHeaders <= interface_mtu) return mtu;
  }
  return Mtu::k256;
}

}  // namespace

Port::Port(std::shared_ptr<Context> context, const PortChoice& choice,
           const Path& path)
    : context_(std::move(context)),
      type_(choice.source.type),
      info_{.provider = "verbs",
            .name = choice.device,
            .port = choice.port,
            .address = {.gid = choice.source.gid, .mac = choice.source.mac},
            .active_mtu = Mtu::k256,
            .max_qp_wr = static_cast<uint32_t>(limits().max_qp_wr),
            .max_cqe = static_cast<uint32_t>(limits().max_cqe),
            .pins_memory = true,
            .path = path,
            .gid_index = static_cast<uint8_t>(choice.source.index),
            .interface = choice.source.netdev} {
  if (choice.source.mtu != 0) {
    info_.path.mtu = std::min(path.mtu, RoceMtu(choice.source.mtu));
  }
}

bool Port::Refresh() {
  const ForeignCall call;
  // The exported function fills the older, shorter form of this structure.
  ibv_port_attr attr{};
  if (lib().ibv_query_port(context(), number(),
                           reinterpret_cast<_compat_ibv_port_attr*>(&attr)) !=
          0 ||
      attr.state != IBV_PORT_ACTIVE) {
    return false;
  }
  info_.active_mtu =
      std::clamp(static_cast<Mtu>(attr.active_mtu), Mtu::k256, Mtu::k4096);
  info_.global_route = !is_infiniband() || LeavesSubnet() ||
                       (attr.flags & IBV_QPF_GRH_REQUIRED) != 0;
  const std::optional<ibv_gid_entry> source = FindSource(attr.gid_tbl_len);
  if (!source) return false;
  info_.gid_index = static_cast<uint8_t>(source->gid_index);
  ifindex_ = source->ndev_ifindex;
  if (!is_infiniband()) return true;

  info_.address.mac[4] = static_cast<uint8_t>(attr.lid >> 8);
  info_.address.mac[5] = static_cast<uint8_t>(attr.lid);
  const std::optional<uint16_t> partition = FindPartition();
  info_.pkey_index = partition.value_or(0);
  return partition.has_value();
}

void Port::SetPath(const Path& path) {
  const Mtu mtu = info_.path.mtu;
  info_.path = path;
  info_.path.mtu = mtu;
}

// One address may be on several interfaces, such as VLANs.
std::optional<ibv_gid_entry> Port::SourceAt(uint32_t index) const {
  ibv_gid_entry entry{};
  if (lib()._ibv_query_gid_ex(context(), number(), index, &entry, 0,
                              sizeof entry) != 0 ||
      std::bit_cast<Gid>(entry.gid) != info_.address.gid ||
      entry.gid_type != static_cast<uint32_t>(type_) ||
      (ifindex_ != 0 && entry.ndev_ifindex != ifindex_)) {
    return std::nullopt;
  }
  return entry;
}

std::optional<ibv_gid_entry> Port::FindSource(int table_size) const {
  std::optional<ibv_gid_entry> entry = SourceAt(info_.gid_index);
  for (int index = 0; !entry && index < table_size; ++index) {
    entry = SourceAt(index);
  }
  return entry;
}

// The top bit of a key says whether the port is a full member, and the path's
// need not be ours.
std::optional<uint16_t> Port::FindPartition() const {
  constexpr uint16_t kFullMember = 0x8000;
  const uint16_t full = info_.path.pkey | kFullMember;
  const PrivateFd::SlowOpening opening;  // The library reads sysfs.
  for (const int key : {int{full}, full ^ kFullMember}) {
    const int index = lib().ibv_get_pkey_index(context(), number(), htons(key));
    if (index >= 0) return index;
  }
  return std::nullopt;
}

std::optional<ibv_ah_attr> Port::PathTo(const Address& destination) const {
  const Path& path = info_.path;
  ibv_ah_attr native{.sl = path.service_level, .port_num = number()};
  if (is_infiniband()) {
    // A LID has a meaning only in its own subnet.
    native.dlid = LeavesSubnet()
                      ? path.dlid
                      : static_cast<uint16_t>(destination.mac[4] << 8 |
                                              destination.mac[5]);
  }
  if (!info_.global_route) return native;
  if (!SourceAt(info_.gid_index)) return std::nullopt;
  native.is_global = 1;
  native.grh = {.dgid = std::bit_cast<ibv_gid>(destination.gid),
                .flow_label = path.flow_label,
                .sgid_index = info_.gid_index,
                .hop_limit = std::max<uint8_t>(path.hop_limit, 1),
                .traffic_class = path.traffic_class};
  return native;
}

}  // namespace smcsock::wr::verbs
