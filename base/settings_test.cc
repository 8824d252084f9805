#include "base/settings.h"

#include <algorithm>
#include <string>
#include <vector>

#include "base/log.h"
#include "gtest/gtest.h"

namespace smcsock {
namespace {

struct Parsed {
  Settings settings;
  std::string complaints;
};

Parsed Parse(const std::vector<std::string>& entries) {
  std::vector<const char*> environment(entries.size() + 1);
  std::ranges::transform(entries, environment.begin(), &std::string::c_str);
  Parsed parsed;
  testing::internal::CaptureStderr();
  ParseSettings(environment.data(), parsed.settings);
  parsed.complaints = testing::internal::GetCapturedStderr();
  return parsed;
}

Settings Good(const std::string& entry) {
  const Parsed parsed = Parse({entry});
  EXPECT_EQ(parsed.complaints, "") << entry;
  return parsed.settings;
}

// It must get one line, which names the variable.
Settings Bad(const std::string& entry) {
  const Parsed parsed = Parse({entry});
  EXPECT_EQ(std::ranges::count(parsed.complaints, '\n'), 1) << entry;
  EXPECT_NE(parsed.complaints.find(entry.substr(0, entry.find('='))),
            std::string::npos)
      << entry;
  return parsed.settings;
}

TEST(Settings, Times) {
  EXPECT_EQ(Good("SMCSOCK_SPIN=Off").spin_nanos, 0);
  EXPECT_EQ(Good("SMCSOCK_SPIN=0").spin_nanos, 0);
  EXPECT_EQ(Good("SMCSOCK_SPIN=50 US\r").spin_nanos, 50'000);
  EXPECT_EQ(Good("SMCSOCK_SPIN=50µs").spin_nanos, 50'000);
  EXPECT_EQ(Good("SMCSOCK_SPIN=1s").spin_nanos, 1'000'000'000);
  for (const std::string value : {"50", "1", "2s", "-1us", "0.5ms"}) {
    EXPECT_LT(Bad("SMCSOCK_SPIN=" + value).spin_nanos, 0) << value;
  }
}

TEST(Settings, TrafficClassesAndDevices) {
  EXPECT_EQ(Good("SMCSOCK_RDMA_TOS=0x68").rdma_tos, 104);
  EXPECT_EQ(Good("SMCSOCK_RDMA_TOS=0104").rdma_tos, 104);
  EXPECT_LT(Bad("SMCSOCK_RDMA_TOS=256").rdma_tos, 0);
  EXPECT_STREQ(Good("SMCSOCK_RDMA_DEVICES=mlx5_0 mlx5_1:1").rdma_devices.data(),
               "mlx5_0,mlx5_1:1");
  EXPECT_EQ(Bad("SMCSOCK_RDMA_DEVICES=mlx5_0:x").upgrade, UpgradePolicy::kOff);
}

TEST(Settings, WordsAsPeopleTypeThem) {
  for (const char* entry :
       {"SMCSOCK_UPGRADE=eager", "SMCSOCK_UPGRADE=EAGER",
        "SMCSOCK_UPGRADE= Eager ", "SMCSOCK_UPGRADE=eager\r",
        "SMCSOCK_UPGRADE=\"eager\"", "SMCSOCK_UPGRADE='eager'",
        "smcsock_upgrade=eager"}) {
    EXPECT_EQ(Good(entry).upgrade, UpgradePolicy::kEager) << entry;
  }
  EXPECT_EQ(Good("SMCSOCK_UPGRADE=").upgrade, UpgradePolicy::kAuto);
  for (const std::string off : {"off", "0", "No", "FALSE", "never\r"}) {
    EXPECT_EQ(Good("SMCSOCK_UPGRADE=" + off).upgrade, UpgradePolicy::kOff);
  }
  for (const std::string on : {"on", "1", "Yes", "TRUE"}) {
    EXPECT_EQ(Good("SMCSOCK_UPGRADE=" + on).upgrade, UpgradePolicy::kAuto);
  }
}

TEST(Settings, AMistakeInWhatKeepsConnectionsOnTcpTurnsAccelerationOff) {
  const std::string eager = "SMCSOCK_UPGRADE=eager";
  for (const std::string entry :
       {"SMCSOCK_UPGRADE=of", "SMCSOCK_UPGRADE=eager off", "SMCSOCK_PORTS=none",
        "SMCSOCK_EXCLUDE_PORTS=6379;5432", "smcsock_exclude_ports=redis"}) {
    for (const Parsed& parsed :
         {Parse({entry, eager}), Parse({eager, entry})}) {
      EXPECT_EQ(parsed.settings.upgrade, UpgradePolicy::kOff) << entry;
      EXPECT_NE(parsed.complaints.find("acceleration off"), std::string::npos);
    }
  }
  EXPECT_EQ(Bad("SMCSOCK_RING_SIZE=big").upgrade, UpgradePolicy::kAuto);
}

TEST(Settings, TheMessageShowsTheBadPartOfALongList) {
  std::string start = "SMCSOCK_EXCLUDE_PORTS=";
  for (int port = 6000; port < 6040; ++port)
    start += std::to_string(port) + ",";
  for (const std::string part : {";5432", "65536", "90-80", "http"}) {
    EXPECT_NE(Parse({start + part}).complaints.find('"' + part + '"'),
              std::string::npos)
        << part;
  }
}

TEST(Settings, Switches) {
  for (const std::string on : {"on", "1", "Yes", "TRUE"}) {
    EXPECT_TRUE(Good("SMCSOCK_SUMMARY=" + on).summary);
    EXPECT_EQ(Good("SMCSOCK_LOG=" + on).log, LogLevel::kInfo);
  }
  for (const std::string off : {"off", "0", "No", "FALSE"}) {
    EXPECT_FALSE(Good("SMCSOCK_MAP_RINGS=" + off).map_rings);
  }
  EXPECT_TRUE(Bad("SMCSOCK_MAP_RINGS=2").map_rings);
}

TEST(Settings, SizesAsPeopleTypeThem) {
  for (const std::string size : {"65536", "64k", "64K", "64KB", "64 KiB",
                                 "64Ki", "65536B", "064k", "33k"}) {
    EXPECT_EQ(Good("SMCSOCK_RING_SIZE=" + size).ring_size, 65536U) << size;
  }
  EXPECT_EQ(Good("SMCSOCK_RING_SIZE=16k").ring_size, kMinRingSize);
  EXPECT_EQ(Good("SMCSOCK_RING_SIZE=16M").ring_size, kMaxRingSize);
  EXPECT_EQ(Good("SMCSOCK_RING_BUDGET=0").ring_budget, 0U);
  EXPECT_EQ(Good("SMCSOCK_RING_BUDGET=3g").ring_budget, size_t{3} << 30);
}

TEST(Settings, NeverGuessesAtASize) {
  for (const std::string size :
       {"16383", "17M", "-64k", "1.5M", "1,5M", "65,536", "65 536", "0x10000",
        "1e6", "k", "64kk", "18446744073709551616", "17592186044417M"}) {
    EXPECT_EQ(Bad("SMCSOCK_RING_SIZE=" + size).ring_size, 0U) << size;
  }
}

TEST(Settings, PortsAsPeopleTypeThem) {
  for (const std::string list :
       {"80,8000-8099", "80, 8000 - 8099", "80 8000-8099", "080,8000-8099,"}) {
    const PortList ports = Good("SMCSOCK_PORTS=" + list).ports;
    EXPECT_TRUE(ports.Contains(80) && ports.Contains(8000) &&
                ports.Contains(8099))
        << list;
    EXPECT_FALSE(ports.Contains(81) || ports.Contains(8100)) << list;
  }
}

TEST(Settings, ABadPortSpoilsTheWholeList) {
  for (const std::string list :
       {"0", "80,65536", "80,http", "90-80", "80-", "-80", "80,,81", "80:90"}) {
    EXPECT_EQ(Bad("SMCSOCK_PORTS=" + list).upgrade, UpgradePolicy::kOff)
        << list;
  }
  std::string entry = "SMCSOCK_PORTS=1";
  for (int port = 2; port <= 64; ++port) {
    entry.append(",").append(std::to_string(port));
  }
  EXPECT_TRUE(Good(entry).ports.Contains(64));
  EXPECT_EQ(Bad(entry + ",65").upgrade, UpgradePolicy::kOff);
}

TEST(Settings, PortsMatchAtEitherEndAndExclusionWins) {
  EXPECT_TRUE(Settings().AllowsPorts(1, 2));
  const Settings both =
      Parse({"SMCSOCK_PORTS=10-20", "SMCSOCK_EXCLUDE_PORTS=15"}).settings;
  EXPECT_TRUE(both.AllowsPorts(10, 99));
  EXPECT_TRUE(both.AllowsPorts(99, 20));
  EXPECT_FALSE(both.AllowsPorts(98, 99));
  EXPECT_FALSE(both.AllowsPorts(10, 15));
}

TEST(Settings, KeyFile) {
  EXPECT_STREQ(Good("SMCSOCK_KEY_FILE=/a b/c=d\r").key_file.data(), "/a b/c=d");
  const std::string entry = "SMCSOCK_KEY_FILE=" + std::string(4095, 'x');
  EXPECT_EQ(Good(entry).key_file[4094], 'x');
  EXPECT_STREQ(Bad(entry + "x").key_file.data(), "");
}

TEST(Settings, OneMistakeSpoilsNothingElse) {
  Bad("SMCSOCK_UPGRAED=off");
  Good("SMCSOCKS=1");
  const Parsed parsed =
      Parse({"SMCSOCK_RING_SIZE=big", "SMCSOCK_", "SMCSOCK_UPGRADE=off"});
  EXPECT_EQ(parsed.settings.upgrade, UpgradePolicy::kOff);
}

TEST(PrintLine, IsOneSafeLineWhateverItIsGiven) {
  testing::internal::CaptureStderr();
  PrintLine("%s%s", "a\n\033[2J", std::string(2000, 'x').c_str());
  const std::string line = testing::internal::GetCapturedStderr();
  EXPECT_TRUE(line.starts_with("smcsock["));
  EXPECT_NE(line.find("]: a??[2Jxxx"), std::string::npos);
  EXPECT_EQ(line.find('\n'), line.size() - 1);
}

}  // namespace
}  // namespace smcsock
