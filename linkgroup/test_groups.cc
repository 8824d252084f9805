#include "linkgroup/test_groups.h"

#include <fcntl.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "wr/shm/device.h"

namespace smcsock::linkgroup {
namespace {

// A shm device whose port reports another MTU.
class DeviceWithMtu final : public wr::Device {
 public:
  explicit DeviceWithMtu(wr::Mtu mtu) { info_.active_mtu = mtu; }

  const wr::DeviceInfo& info() const override { return info_; }
  bool PortActive() override { return true; }
  wr::Created<wr::ProtectionDomain> AllocatePd() override {
    return device_->AllocatePd();
  }
  wr::Created<wr::CompletionQueue> CreateCq(uint32_t entries) override {
    return device_->CreateCq(entries);
  }

 private:
  std::shared_ptr<wr::Device> device_ = wr::OpenShmDevice();
  wr::DeviceInfo info_ = device_->info();
};

void Require(bool condition, const char* what) {
  if (!condition) throw std::runtime_error(what);
}

}  // namespace

ControlChannel::Result TestChannel::Send(Bytes message, int fd) {
  ControlMessage& copy = queue_.emplace_back();
  std::ranges::copy(message, copy.data.begin());
  copy.size = message.size();
  copy.fd = PrivateFd::Open([fd] { return fcntl(fd, F_DUPFD_CLOEXEC, 0); });
  return Result::kDone;
}

ControlChannel::Result TestChannel::Receive(ControlMessage& message) {
  if (queue_.empty()) return Result::kWouldBlock;
  message = std::move(queue_.front());
  queue_.pop_front();
  return Result::kDone;
}

TestGroup::TestGroup(Role role, wr::Mtu mtu)
    : group(
          role, std::make_shared<Outbox>(&sent),
          {.list = {std::make_shared<DeviceWithMtu>(mtu)}, .links_share = true},
          budget) {}

TestGroups::TestGroups(bool mapped, wr::Mtu client_mtu, wr::Mtu server_mtu)
    : client(Role::kClient, client_mtu), server(Role::kServer, server_mtu) {
  Require(server.group.CreateFirstLink(mapped, now) == Reason::kNone,
          "the server has no link");
  Deliver(server, client);
  Require(client.group.CreateFirstLink(mapped, now) == Reason::kNone,
          "the client has no link");
  Deliver(client, server);
}

void TestGroups::Connect() {
  const wr::QpIdentity accept = server.link().Inspect().local;
  const wr::QpIdentity confirm = client.link().Inspect().local;
  Require(client.group.Connect(client.first(), accept), "no RTR");
  Deliver(client, server);
  Require(server.group.Connect(server.first(), confirm), "no RTS");
}

bool TestGroups::Deliver(TestGroup& from, TestGroup& to) const {
  bool any = false;
  for (ControlMessage message;
       from.sent.Receive(message) == ControlChannel::Result::kDone;) {
    Require(to.group.OnControl(message, now), "a control message was refused");
    any = true;
  }
  return any;
}

void TestGroups::Settle() {
  for (bool busy = true; busy;) {
    server.group.Maintain(now);
    client.group.Maintain(now);
    busy = Deliver(server, client);
    busy |= Deliver(client, server);
  }
}

}  // namespace smcsock::linkgroup
