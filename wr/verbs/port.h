// One port of an open device: its context, its limits and its addresses.

#ifndef SMCSOCK_WR_VERBS_PORT_H_
#define SMCSOCK_WR_VERBS_PORT_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "base/private_fd.h"
#include "wr/types.h"
#include "wr/verbs/library.h"
#include "wr/verbs/port_choice.h"

namespace smcsock::wr::verbs {

class Port {
 public:
  // Null on failure.
  static std::unique_ptr<Port> Open(const PortChoice& choice);
  ~Port();
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;

  ibv_context* context() const { return context_; }
  uint8_t number() const { return choice_.port; }
  const ibv_device_attr& limits() const { return limits_; }

  std::optional<ibv_port_attr> Query() const;
  Address AddressWith(uint16_t lid) const;
  // Empty if our GID has left the port's table.
  std::optional<ibv_ah_attr> PathTo(const Address& destination) const;

  // A completion channel on the number that `fd` holds. Null on failure.
  ibv_comp_channel* CreateChannel(const PrivateFd& fd) const;

 private:
  explicit Port(PortChoice choice);
  bool HasSourceAt(uint32_t index) const;
  std::optional<uint32_t> SourceIndex() const;

  const PortChoice choice_;
  ibv_context* context_ = nullptr;
  PrivateFd command_fd_;
  PrivateFd event_fd_;
  ibv_device_attr limits_{};
};

// Holds a private number for a descriptor that the library is about to open.
PrivateFd ReserveFd();

}  // namespace smcsock::wr::verbs

#endif  // SMCSOCK_WR_VERBS_PORT_H_
