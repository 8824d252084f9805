#include "wr/verbs/port.h"

#include <fcntl.h>
#include <sys/eventfd.h>

#include <bit>
#include <utility>

#include "base/mutex.h"
#include "base/sys.h"

namespace smcsock::wr::verbs {
namespace {

// The library keeps its descriptors in public fields, and reads them from there
// on every use. Hold the opening mutex.
void MoveOnto(const PrivateFd& reserved, int& fd) {
  if (sys::Call(SYS_dup3, fd, reserved.get(), O_CLOEXEC) < 0) return;
  sys::Call(SYS_close, std::exchange(fd, reserved.get()));
}

void SetNonBlocking(int fd) { sys::Call(SYS_fcntl, fd, F_SETFL, O_NONBLOCK); }

}  // namespace

PrivateFd ReserveFd() {
  return PrivateFd::Open(
      [] { return sys::Call(SYS_eventfd2, 0, EFD_CLOEXEC); });
}

Port::Port(PortChoice choice)
    : choice_(std::move(choice)),
      command_fd_(ReserveFd()),
      event_fd_(ReserveFd()) {}

std::unique_ptr<Port> Port::Open(const PortChoice& choice) {
  std::unique_ptr<Port> port(new Port(choice));
  if (!port->command_fd_ || !port->event_fd_) return nullptr;
  WithDevice(choice.device, [&port](ibv_device* device) {
    const PrivateFd::SlowOpening opening;
    port->context_ = lib().ibv_open_device(device);
    if (port->context_ == nullptr) return;
    MoveOnto(port->command_fd_, port->context_->cmd_fd);
    MoveOnto(port->event_fd_, port->context_->async_fd);
    SetNonBlocking(port->context_->async_fd);
  });
  if (port->context_ == nullptr ||
      lib().ibv_query_device(port->context_, &port->limits_) != 0) {
    return nullptr;
  }
  return port;
}

Port::~Port() {
  if (context_ == nullptr) return;
  const ForeignCall call;
  const PrivateFd::SlowOpening opening;
  PrivateFd::Disown(command_fd_.Release());
  PrivateFd::Disown(event_fd_.Release());
  lib().ibv_close_device(context_);
}

ibv_comp_channel* Port::CreateChannel(const PrivateFd& fd) const {
  const PrivateFd::SlowOpening opening;
  ibv_comp_channel* channel = lib().ibv_create_comp_channel(context_);
  if (channel == nullptr) return nullptr;
  MoveOnto(fd, channel->fd);
  SetNonBlocking(channel->fd);
  return channel;
}

std::optional<ibv_port_attr> Port::Query() const {
  // The exported function fills the older, shorter form of this structure.
  ibv_port_attr attr{};
  if (lib().ibv_query_port(context_, number(),
                           reinterpret_cast<_compat_ibv_port_attr*>(&attr)) !=
      0) {
    return std::nullopt;
  }
  return attr;
}

Address Port::AddressWith(uint16_t lid) const {
  Address address{.gid = choice_.source.gid, .mac = choice_.source.mac};
  if (choice_.source.type == GidType::kInfiniBand) {
    address.mac[4] = static_cast<uint8_t>(lid >> 8);
    address.mac[5] = static_cast<uint8_t>(lid);
  }
  return address;
}

bool Port::HasSourceAt(uint32_t index) const {
  static_assert(static_cast<int>(GidType::kInfiniBand) == IBV_GID_TYPE_IB &&
                static_cast<int>(GidType::kRoceV1) == IBV_GID_TYPE_ROCE_V1 &&
                static_cast<int>(GidType::kRoceV2) == IBV_GID_TYPE_ROCE_V2);
  ibv_gid_entry entry{};
  return lib()._ibv_query_gid_ex(context_, number(), index, &entry, 0,
                                 sizeof entry) == 0 &&
         std::bit_cast<Gid>(entry.gid) == choice_.source.gid &&
         entry.gid_type == static_cast<uint32_t>(choice_.source.type);
}

// An address that goes and comes back may get another index.
std::optional<uint32_t> Port::SourceIndex() const {
  if (HasSourceAt(choice_.source.index)) return choice_.source.index;
  const int size = Query().value_or(ibv_port_attr{}).gid_tbl_len;
  for (int index = 0; index < size; ++index) {
    if (HasSourceAt(index)) return index;
  }
  return std::nullopt;
}

std::optional<ibv_ah_attr> Port::PathTo(const Address& destination) const {
  ibv_ah_attr path{.port_num = number()};
  if (choice_.source.type == GidType::kInfiniBand) {
    path.dlid =
        static_cast<uint16_t>(destination.mac[4] << 8 | destination.mac[5]);
    return path;
  }
  // RoCE always has a global route, from which the kernel finds the MAC.
  constexpr uint8_t kRoutedHops = 64;
  const std::optional<uint32_t> index = SourceIndex();
  if (!index) return std::nullopt;
  path.is_global = 1;
  path.grh.dgid = std::bit_cast<ibv_gid>(destination.gid);
  path.grh.sgid_index = static_cast<uint8_t>(*index);
  path.grh.hop_limit =
      choice_.source.type == GidType::kRoceV2 ? kRoutedHops : 1;
  return path;
}

}  // namespace smcsock::wr::verbs
