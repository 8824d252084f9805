// From a made-up sysfs tree to the ports that a link group would use.

#include "wr/verbs/port_choice.h"

#include <arpa/inet.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "wr/verbs/inventory.h"

namespace smcsock::wr::verbs {
namespace {

constexpr const char* kV1 = "IB/RoCE v1";
constexpr const char* kV2 = "RoCE v2";

Gid ParseGid(const char* text) {
  Gid gid{};
  EXPECT_EQ(inet_pton(AF_INET6, text, gid.data()), 1);
  return gid;
}

class Sysfs : public testing::Test {
 protected:
  struct Entry {
    const char* gid;
    const char* type;
  };

  ~Sysfs() override { std::filesystem::remove_all(root_); }

  void Put(const std::filesystem::path& path, const std::string& line) {
    std::filesystem::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << line << '\n';
  }

  void AddDevice(const std::string& name, const std::vector<Entry>& gids,
                 const char* link_layer = "Ethernet",
                 const char* node_type = "1: CA") {
    const auto device = std::filesystem::path("infiniband") / name;
    const auto port = device / "ports/1";
    Put(device / "node_type", node_type);
    Put(port / "state", "4: ACTIVE");
    Put(port / "link_layer", link_layer);
    for (size_t i = 0; i < gids.size(); ++i) {
      Put(port / "gids" / std::to_string(i), gids[i].gid);
      Put(port / "gid_attrs/types" / std::to_string(i), gids[i].type);
      Put(port / "gid_attrs/ndevs" / std::to_string(i), "eth0");
    }
    Put("net/eth0/address", "02:00:00:00:00:2a");
  }

  std::vector<PortEntry> List() { return ListRdmaPorts(root_ / "infiniband"); }

  // As "device:index".
  std::vector<std::string> Choose(const char* device, const char* gid,
                                  int network_bits = 0, const char* list = "",
                                  int ifindex = 0) {
    std::vector<std::string> names;
    const Route route{
        .device = device, .port = 1, .gid = ParseGid(gid), .ifindex = ifindex};
    for (const PortChoice& c : ChoosePorts(List(), route, network_bits, list)) {
      names.push_back(c.device + ":" + std::to_string(c.source.index));
    }
    return names;
  }

  std::filesystem::path root_ =
      testing::TempDir() + "/sysfs" + std::to_string(getpid());
};

using Names = std::vector<std::string>;

TEST_F(Sysfs, ListsNothingWithoutDevices) { EXPECT_TRUE(List().empty()); }

TEST_F(Sysfs, ListsGidsInUseAndLeavesOutIwarp) {
  AddDevice("mlx5_0", {{"::", kV1}, {"::ffff:192.0.2.1", kV2}});
  AddDevice("siw0", {{"200::", kV1}}, "Ethernet", "4: RNIC");
  const std::vector<PortEntry> ports = List();
  ASSERT_EQ(ports.size(), 1U);
  EXPECT_EQ(ListIwarpDevices(root_ / "infiniband"), Names{"siw0"});
  EXPECT_EQ(ports[0].state, "ACTIVE");
  ASSERT_EQ(ports[0].gids.size(), 1U);
  const GidEntry& entry = ports[0].gids[0];
  EXPECT_EQ(entry.index, 1U);
  EXPECT_EQ(entry.type, GidType::kRoceV2);
  EXPECT_EQ(entry.netdev, "eth0");
  EXPECT_EQ(entry.mac, (Mac{2, 0, 0, 0, 0, 42}));
}

TEST_F(Sysfs, StopsAtALongGapOnlyIfAsked) {
  AddDevice("a",
            {{"fe80::1", kV2}, {"::", kV1}, {"::", kV1}, {"fe80::2", kV2}});
  EXPECT_EQ(List()[0].gids.size(), 2U);
  EXPECT_EQ(ListRdmaPorts(root_ / "infiniband", 2)[0].gids.size(), 1U);
}

TEST_F(Sysfs, PrefersRoceV2ThenTheNearestAddressOfTheSameFamily) {
  AddDevice("a", {{"::ffff:198.51.100.1", kV2}});
  AddDevice("b", {{"::ffff:192.0.2.1", kV1}, {"::ffff:192.0.2.1", kV2}});
  AddDevice("c", {{"fe80::1", kV2},
                  {"::ffff:203.0.113.1", kV2},
                  {"::ffff:192.0.2.2", kV1},
                  {"::ffff:192.0.2.2", kV2}});
  AddDevice("d", {{"fe80::2", kV2}});
  EXPECT_EQ(Choose("b", "::ffff:192.0.2.1"), (Names{"b:1", "c:3", "a:0"}));
  EXPECT_EQ(Choose("b", "::ffff:192.0.2.2"), Names{});
}

TEST_F(Sysfs, OtherPortsAreOnTheSameNetworkUnlessTheyAreListed) {
  constexpr const char* kOwn = "::ffff:192.0.2.1";
  constexpr int kSlash24 = 120;
  AddDevice("a", {{kOwn, kV2}});
  AddDevice("b", {{"::ffff:192.0.2.200", kV2}});
  AddDevice("c", {{"::ffff:198.51.100.1", kV2}});
  EXPECT_EQ(Choose("a", kOwn, kSlash24), (Names{"a:0", "b:0"}));
  EXPECT_EQ(Choose("a", kOwn, kSlash24, "a,c:1"), (Names{"a:0", "c:0"}));
  EXPECT_EQ(Choose("a", kOwn, kSlash24, "a,,c:2,bb"), Names{"a:0"});
}

TEST_F(Sysfs, AnAddressOnTwoInterfacesGetsTheRoutesOwn) {
  AddDevice("a", {{"::ffff:192.0.2.1", kV2}, {"::ffff:192.0.2.1", kV2}});
  Put("infiniband/a/ports/1/gid_attrs/ndevs/1", "vlan7");
  Put("net/eth0/ifindex", "2");
  Put("net/vlan7/ifindex", "9");
  EXPECT_EQ(Choose("a", "::ffff:192.0.2.1", 0, "", 2), Names{"a:0"});
  EXPECT_EQ(Choose("a", "::ffff:192.0.2.1", 0, "", 9), Names{"a:1"});
}

TEST_F(Sysfs, KeepsInfinibandApartFromRoce) {
  AddDevice("a", {{"fe80::1", kV1}, {"fe80::", kV1}}, "InfiniBand");
  AddDevice("b", {{"fe80::2", kV1}});
  AddDevice("c", {{"fe80::3", kV1}}, "InfiniBand");
  EXPECT_EQ(List()[0].gids.size(), 1U);
  EXPECT_EQ(Choose("c", "fe80::3"), (Names{"c:0", "a:0"}));
}

TEST_F(Sysfs, TakesOnlyAFewPortsAndTheNamedOneFirst) {
  for (const char* name : {"a", "b", "c", "d", "e", "f"}) {
    AddDevice(name, {{"2001:db8::1", kV2}});
  }
  EXPECT_EQ(Choose("f", "2001:db8::1"), (Names{"f:0", "a:0", "b:0", "c:0"}));
}

}  // namespace
}  // namespace smcsock::wr::verbs
