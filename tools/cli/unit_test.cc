#include "tools/cli/unit.h"

#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace smcsock::cli {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* kLibrary = "/opt/smcsock/lib/libsmcsock-preload.so";

// Without the comments.
std::vector<std::string> Settings(const std::string& shown, bool rdma = false) {
  std::vector<std::string> lines =
      Allowances(Unit(shown), kLibrary, rdma).value();
  for (std::string& line : lines) {
    line = line.substr(line.find('\n') + 1);
    line.pop_back();
  }
  return lines;
}

TEST(UnitTest, AUnitWithoutRestrictionsGetsNone) {
  EXPECT_THAT(Settings("RestrictAddressFamilies=~\nSystemCallFilter=~\n"
                       "PrivateUsers=no\nTasksMax=infinity\nDevicePolicy=auto\n"
                       "LimitMEMLOCKSoft=infinity\n",
                       /*rdma=*/true),
              IsEmpty());
}

TEST(UnitTest, OnlyWhatAListForbidsIsAdded) {
  EXPECT_THAT(Settings("RestrictAddressFamilies=AF_INET AF_UNIX\n"),
              ElementsAre("RestrictAddressFamilies=AF_NETLINK"));
  EXPECT_THAT(Settings("RestrictAddressFamilies=~AF_PACKET AF_UNIX\n"),
              ElementsAre("RestrictAddressFamilies=AF_UNIX"));
  EXPECT_THAT(Settings("SystemCallFilter=~memfd_create:EPERM reboot\n"),
              ElementsAre("SystemCallFilter=memfd_create"));
}

TEST(UnitTest, TheLibraryMustBeExecutable) {
  EXPECT_THAT(Settings("NoExecPaths=/\nExecPaths=/usr/lib /opt/smc\n"),
              ElementsAre("ExecPaths=/opt/smcsock/lib/libsmcsock-preload.so"));
  EXPECT_THAT(Settings("NoExecPaths=/\nExecPaths=/usr/lib -/opt\n"), IsEmpty());
}

TEST(UnitTest, RdmaNeedsDevicesAndLockedMemory) {
  const std::string shown =
      "PrivateDevices=yes\nDevicePolicy=closed\nLimitMEMLOCKSoft=8388608\n";
  EXPECT_THAT(Settings(shown), IsEmpty());
  EXPECT_THAT(Settings(shown, /*rdma=*/true),
              ElementsAre("LimitMEMLOCK=256M", "PrivateDevices=no",
                          HasSubstr("infiniband_verbs"), HasSubstr("rdma_cm")));
}

TEST(UnitTest, AHiddenLibraryIsAnError) {
  const auto lines =
      Allowances(Unit("ProtectHome=yes\n"), "/home/a/lib.so", false);
  EXPECT_THAT(std::string(lines.status().message()), HasSubstr("ProtectHome="));
}

TEST(UnitTest, WordsAreTakenAndGivenLiterally) {
  EXPECT_EQ(Unit("Environment=A=1 \"LD_PRELOAD=a.so b.so\" B=2\n")
                .Variable("LD_PRELOAD"),
            "a.so b.so");
  EXPECT_EQ(QuoteForUnit("A=50% \"x\""), R"("A=50%% \"x\"")");
}

}  // namespace
}  // namespace smcsock::cli
