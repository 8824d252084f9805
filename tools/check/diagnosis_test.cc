#include "tools/check/diagnosis.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "base/reason.h"

namespace smcsock::check {
namespace {

using enum cli::Finding::Verdict;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// Two hosts that have all they need, and yet hear nothing from each other.
class DiagnosisTest : public ::testing::Test {
 protected:
  DiagnosisTest() {
    client_.host = MakeHost("192.0.2.2", "192.0.2.1");
    server_.host = MakeHost("192.0.2.1", "192.0.2.2");
    SetReasons(Reason::kNoAnswer, Reason::kNoAnswer);
  }

  static Host MakeHost(const std::string& address, const std::string& peer) {
    return {.network = address,
            .address = address,
            .peer_address = peer,
            .fingerprint = "same",
            .devices = {"mlx5_0/1"},
            .roce_addresses = {address},
            .control_ports = "7000-7010",
            .control_port = 7000};
  }

  void SetReasons(Reason client, Reason server) {
    client_.trial.reason = static_cast<int>(client);
    server_.trial.reason = static_cast<int>(server);
  }

  void Upgrade() {
    client_.trial = server_.trial = {
        .mode = "rdma", .round_trip_share = 1, .stream_share = 1};
  }

  std::vector<std::string> Failures() {
    std::vector<std::string> names;
    for (const auto& [end, finding] : Diagnose(report_)) {
      if (finding.verdict != kFail) continue;
      names.push_back(end + " " + finding.check);
      EXPECT_NE(remedy_ = finding.remedy, "");
    }
    return names;
  }

  Report report_;
  End& client_ = report_.client;
  End& server_ = report_.server;
  std::string remedy_;  // Of the last failure.
};

TEST_F(DiagnosisTest, AnUpgradeOutweighsWhatSeemedAmiss) {
  Upgrade();
  report_.control_error = "cannot connect";
  EXPECT_THAT(Failures(), IsEmpty());
}

TEST_F(DiagnosisTest, ChangedBytesOutweighAnUpgrade) {
  Upgrade();
  client_.trial.problem = "bytes were changed on the way";
  EXPECT_THAT(Failures(), ElementsAre("client transfer"));
}

TEST_F(DiagnosisTest, NotesBytesThatWentBackToTcp) {
  Upgrade();
  client_.trial.stream_share = 0.4;
  SetReasons(Reason::kPeerHandedBack, Reason::kPacketLoss);
  const cli::Finding last = Diagnose(report_).back().finding;
  EXPECT_EQ(last.verdict, kNote);
  EXPECT_THAT(last.detail, HasSubstr("40%"));
  EXPECT_THAT(last.detail, HasSubstr("packet_loss"));
}

TEST_F(DiagnosisTest, SilenceIsBlamedOnTheFirstEndThatGotNoPacket) {
  EXPECT_THAT(Failures(), ElementsAre("both rdma_packets"));
  EXPECT_THAT(remedy_, HasSubstr("4791"));
  client_.trial.packets_received = server_.trial.packets_received = 0;
  EXPECT_THAT(Failures(), ElementsAre("client rdma_packets"));
  client_.trial.packets_received = 3;
  SetReasons(Reason::kControlBlocked, Reason::kNoAnswer);
  EXPECT_THAT(Failures(), ElementsAre("server rdma_packets"));
}

TEST_F(DiagnosisTest, InfiniBandHasNoUdpPortAndListsNoAddress) {
  for (End* end : {&client_, &server_}) {
    end->host.has_infiniband = true;
    end->host.roce_addresses.clear();
  }
  EXPECT_THAT(Failures(), ElementsAre("both rdma_packets"));
  EXPECT_THAT(remedy_, HasSubstr("partition"));
}

TEST_F(DiagnosisTest, OnlyTheEndWithACauseIsBlamed) {
  SetReasons(Reason::kPeerDeclined, Reason::kLockedMemory);
  EXPECT_THAT(Failures(), ElementsAre("server upgrade"));
  EXPECT_THAT(remedy_, HasSubstr("ulimit -l"));
}

TEST_F(DiagnosisTest, AnAddressOfAnotherInterfaceIsNamed) {
  server_.host.roce_addresses = {"198.51.100.1"};
  EXPECT_THAT(Failures(), ElementsAre("server address"));
  EXPECT_THAT(remedy_, HasSubstr("198.51.100.1"));
}

TEST_F(DiagnosisTest, TranslationIsSeenInThePortAlone) {
  server_.host.peer_port = 1;
  EXPECT_THAT(Failures(), ElementsAre("both direct_path"));
}

TEST_F(DiagnosisTest, OneNamespaceNeedsNoKeyButMustUpgrade) {
  server_.host.network = client_.host.network;
  server_.host.findings = {{"key", kNote, "does not exist", "make one"}};
  EXPECT_THAT(Failures(), ElementsAre("both upgrade"));
}

}  // namespace
}  // namespace smcsock::check
