// A real device for tests, where there is one.

#ifndef SMCSOCK_WR_VERBS_TEST_DEVICE_H_
#define SMCSOCK_WR_VERBS_TEST_DEVICE_H_

#include <cstdlib>
#include <memory>

#include "gtest/gtest.h"
#include "wr/provider.h"
#include "wr/verbs/device.h"
#include "wr/verbs/inventory.h"

namespace smcsock::wr {

// The first active port, or null. Its last GID is the likeliest to be routable.
inline std::shared_ptr<Device> OpenVerbsDeviceForTest() {
  for (const PortEntry& port : ListRdmaPorts(kRdmaSysfs, kQuickGidGap)) {
    if (port.state != "ACTIVE" || port.gids.empty()) continue;
    const auto devices = OpenVerbsDevices({.device = port.device,
                                           .port = port.port,
                                           .gid = port.gids.back().gid});
    if (!devices.empty()) return devices.front();
  }
  return nullptr;
}

inline void SkipForLackOfVerbs() {
  constexpr const char* kWhy = "no active RDMA port could be opened";
  ASSERT_EQ(std::getenv("WR_REQUIRE_VERBS"), nullptr) << kWhy;
  GTEST_SKIP() << kWhy;
}

}  // namespace smcsock::wr

#endif  // SMCSOCK_WR_VERBS_TEST_DEVICE_H_
