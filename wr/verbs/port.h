// One port of an open device, with its source GID and the path to one peer.

#ifndef SMCSOCK_WR_VERBS_PORT_H_
#define SMCSOCK_WR_VERBS_PORT_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "wr/provider.h"
#include "wr/types.h"
#include "wr/verbs/context.h"
#include "wr/verbs/library.h"
#include "wr/verbs/port_choice.h"

namespace smcsock::wr::verbs {

class Port {
 public:
  Port(std::shared_ptr<Context> context, const PortChoice& choice,
       const Path& path);

  const std::shared_ptr<Context>& shared_context() const { return context_; }
  ibv_context* context() const { return context_->get(); }
  uint8_t number() const { return info_.port; }
  const ibv_device_attr& limits() const { return context_->limits(); }
  const DeviceInfo& info() const { return info_; }
  bool is_infiniband() const { return type_ == GidType::kInfiniBand; }

  // A port learns its LID, MTU and partitions as it comes up, and an address
  // that goes and comes back may get another index. Returns whether it is up,
  // has our GID, and is in the path's partition.
  bool Refresh();
  // Keeps the MTU, which the peer may have been told.
  void SetPath(const Path& path);
  // Empty if our GID has left the port's table.
  std::optional<ibv_ah_attr> PathTo(const Address& destination) const;

 private:
  std::optional<ibv_gid_entry> SourceAt(uint32_t index) const;
  std::optional<ibv_gid_entry> FindSource(int table_size) const;
  std::optional<uint16_t> FindPartition() const;
  bool LeavesSubnet() const { return info_.path.hop_limit > 1; }

  const std::shared_ptr<Context> context_;
  const GidType type_;
  uint32_t ifindex_ = 0;  // That of our GID's entry, once it is known.
  DeviceInfo info_;
};

}  // namespace smcsock::wr::verbs

#endif  // SMCSOCK_WR_VERBS_PORT_H_
