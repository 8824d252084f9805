#include "smc/ring/transport.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "base/settings.h"
#include "base/sys.h"
#include "base/test_preemption.h"
#include "linkgroup/test_groups.h"
#include "smc/ring/mapped_transport.h"
#include "smc/ring/rdma_transport.h"

namespace smcsock {
namespace {

using linkgroup::Ring;
using linkgroup::TestGroup;

constexpr size_t kSize = kMinRingSize;

std::shared_ptr<Ring> Acquire(TestGroup& home, Ring::Use use) {
  return home.group.AcquireRing(home.first(), kSize, use).ring;
}

// One end of a connection. It writes and checks a pattern that depends on the
// position, and polls only when told to.
class End final : public Transport::Listener {
 public:
  explicit End(TestGroup& home)
      : home_(home), ring_(Acquire(home, Ring::Use::kReceive)) {
    const Transport::Resources resources{home.first().link, ring_};
    if (link().mapped()) {
      transport_ = std::make_unique<MappedTransport>(resources);
    } else {
      transport_ = std::make_unique<RdmaTransport>(resources);
    }
    token_ = transport_->Subscribe().value();
  }
  ~End() { transport_->Unsubscribe(); }

  Transport* operator->() const { return transport_.get(); }
  linkgroup::Link& link() const { return home_.link(); }
  RingHeader& header() const { return *transport_->rx().header; }

  void ConnectTo(const End& peer) {
    const wr::MemoryRegion& region = peer.ring_->region();
    EXPECT_EQ(
        transport_->Connect(
            {peer.token_, region.rkey(), region.remote_address(), kSize},
            link().mapped() ? nullptr : Acquire(home_, Ring::Use::kStaging),
            kSize),
        Reason::kNone);
    transport_->Listen(*this);
  }

  // Both return how many bytes moved.
  size_t Write(size_t most) {
    const size_t size = std::min(most, transport_->Room());
    for (size_t i = 0; i < size; ++i) {
      transport_->Reserve(1, i)[0] = ByteAt(transport_->produced() + i);
    }
    return size != 0 && transport_->Commit(size) ? size : 0;
  }
  size_t Read(size_t most) {
    const size_t size = std::min(most, transport_->Available());
    const uint64_t from = transport_->consumed();
    size_t wrong = 0;
    for (uint64_t at = from; at < from + size; ++at) {
      wrong += transport_->rx().Span(at, 1)[0] != ByteAt(at);
    }
    EXPECT_EQ(wrong, 0U);
    return size != 0 && transport_->Consume(size) ? size : 0;
  }
  void Poll() const { link().PollLocking(); }
  uint32_t TakeNews() { return std::exchange(news_, 0); }

 private:
  static std::byte ByteAt(uint64_t at) { return std::byte(at % 251 + 1); }
  void OnNews(uint32_t news) override { news_ |= news; }

  TestGroup& home_;
  const std::shared_ptr<Ring> ring_;
  std::unique_ptr<Transport> transport_;
  linkgroup::Token token_{};
  uint32_t news_ = 0;
};

// The parameter says whether rings are mapped.
class TransportTest : public testing::TestWithParam<bool> {
 protected:
  struct Connection {
    End& writer;
    End& reader;
  };

  void SetUp() override {
    groups_.Connect();
    groups_.Settle();
  }
  void TearDown() override {
    for (const auto& end : ends_) EXPECT_FALSE((*end)->broken());
  }

  Connection Open(size_t first_window = kSize) {
    End& writer = *ends_.emplace_back(std::make_unique<End>(groups_.client));
    End& reader = *ends_.emplace_back(std::make_unique<End>(groups_.server));
    groups_.Settle();
    writer.ConnectTo(reader);
    reader.ConnectTo(writer);
    EXPECT_TRUE(writer->Start(1000, first_window));
    reader.Poll();
    writer.Poll();
    EXPECT_EQ(reader.header().start.Load(), 1000U);
    return {writer, reader};
  }
  static void WriteAndRead(const Connection& connection) {
    ASSERT_EQ(connection.writer.Write(1), 1U);
    connection.reader.Poll();
    ASSERT_EQ(connection.reader.Read(kSize), 1U);
  }

  linkgroup::TestGroups groups_{GetParam()};
  std::vector<std::unique_ptr<End>> ends_;
};

TEST_P(TransportTest, CarriesAStreamThroughTheQueuePair) {
  const auto [writer, reader] = Open();
  const auto before = reader.link().Inspect().counters;
  constexpr uint64_t kRounds = 2000;
  for (uint64_t round = 0; round < kRounds; ++round) {
    const size_t size = 1 + round * 37 % 3000;
    ASSERT_EQ(writer.Write(size), size);
    reader.Poll();
    reader->ExpectCdc();
    ASSERT_EQ(reader.Read(kSize), size);
    writer.Poll();
  }
  EXPECT_GE(reader.link().Inspect().counters.receive_completions,
            before.receive_completions + kRounds);
}

TEST_P(TransportTest, FullRingStopsTheWriterUntilTheReadersCdc) {
  const auto [writer, reader] = Open();
  ASSERT_EQ(writer.Write(1), 1U);
  reader.Poll();
  ASSERT_EQ(reader.Read(1), 1U);
  writer.Poll();
  ASSERT_EQ(writer.Write(2 * kSize), kSize);
  reader.Poll();

  // Too little to be reported: the space is free, but the writer cannot know.
  ASSERT_EQ(reader.Read(100), 100U);
  writer.TakeNews();
  writer.Poll();
  EXPECT_EQ(writer.Write(1), 0U);

  reader->ReportConsumed();
  EXPECT_EQ(writer.Write(1), 0U);
  writer.Poll();
  EXPECT_EQ(writer.TakeNews(), kNewRoom);
  EXPECT_EQ(writer.Write(kSize), 100U);
  reader.Poll();
  EXPECT_EQ(reader.Read(2 * kSize), kSize);
}

TEST_P(TransportTest, WithheldCompletionsStallTheWriter) {
  const auto [writer, reader] = Open();
  writer.link().WithholdCompletionsForTest(true);
  // The reader keeps the ring empty, and says so.
  while (writer.Write(1024) != 0) {
    ASSERT_LE(writer->produced(), kSize);
    reader.Poll();
    reader.Read(kSize);
    reader->ReportConsumed();
    writer.Poll();
  }
  EXPECT_EQ(reader->consumed(), kSize);
  EXPECT_EQ(writer->Room(), 0U);

  writer.link().WithholdCompletionsForTest(false);
  writer.Poll();
  EXPECT_EQ(writer.Write(kSize), kSize);
  reader.Poll();
  EXPECT_EQ(reader.Read(kSize), kSize);
}

TEST_P(TransportTest, WithheldCompletionsHideDataFromTheReader) {
  const auto [writer, reader] = Open();
  reader.link().WithholdCompletionsForTest(true);
  ASSERT_EQ(writer.Write(10), 10U);
  reader.Poll();
  EXPECT_EQ(reader.Read(10), 0U);
  reader.link().WithholdCompletionsForTest(false);
  reader.Poll();
  EXPECT_EQ(reader.Read(10), 10U);
}

TEST_P(TransportTest, FirstWindowHoldsUntilTheReaderArrives) {
  const auto [writer, reader] = Open(/*first_window=*/4096);
  EXPECT_EQ(writer.Write(kSize), 4096U);
  reader.Poll();
  ASSERT_EQ(reader.Read(1), 1U);
  writer.Poll();
  EXPECT_EQ(writer->Room(), kSize - 4095);
}

using MappedTransportTest = TransportTest;
using RdmaTransportTest = TransportTest;
INSTANTIATE_TEST_SUITE_P(, MappedTransportTest, testing::Values(true));
INSTANTIATE_TEST_SUITE_P(, RdmaTransportTest, testing::Values(false));

TEST_P(RdmaTransportTest, OutOfCreditNoByteGoesWithoutAMessage) {
  const auto [writer, reader] = Open();
  const uint64_t before = reader->Arrivals();
  uint64_t writes = 0;
  for (; writer.Write(1) != 0; ++writes) writer.Poll();
  EXPECT_TRUE(writer->congested());
  reader.Poll();
  EXPECT_EQ(reader->Arrivals() - before, writes);
  EXPECT_EQ(reader.Read(kSize), writes);

  writer.TakeNews();
  writer.Poll();
  EXPECT_NE(writer.TakeNews() & kNewRoom, 0U);
  EXPECT_EQ(writer.Write(1), 1U);
}

TEST_P(RdmaTransportTest, TellsAFullSendQueueFromALackOfCredit) {
  const auto [writer, reader] = Open();
  writer.link().WithholdCompletionsForTest(true);
  while (writer.Write(1) != 0) EXPECT_EQ(writer->queue_full_since(), 0);
  EXPECT_NE(writer->queue_full_since(), 0);
  writer.link().WithholdCompletionsForTest(false);
  do {
    writer.Poll();
  } while (writer.Write(1) != 0);
  EXPECT_TRUE(writer->congested());
  EXPECT_EQ(writer->queue_full_since(), 0);
}

TEST_P(RdmaTransportTest, BothEndsTellHeavyUseFromManySmallMessages) {
  const Connection connection = Open();
  const auto [writer, reader] = connection;
  for (size_t i = 0; i < 2 * kSize; ++i) {
    WriteAndRead(connection);
    writer.Poll();
  }
  EXPECT_TRUE(writer->TakeLightUse());
  EXPECT_TRUE(reader->TakeLightUse());

  // It is over before the next tick.
  ASSERT_EQ(writer.Write(kSize * 3 / 4), kSize * 3 / 4);
  reader.Poll();
  ASSERT_EQ(reader.Read(kSize), kSize * 3 / 4);
  writer.Poll();
  for (const End* end : {&writer, &reader}) {
    EXPECT_FALSE((*end)->TakeLightUse());
    EXPECT_TRUE((*end)->TakeLightUse());
  }
}

TEST_P(RdmaTransportTest, ATickReportsNothingWhileRepliesDo) {
  const auto [client, server] = Open();
  ASSERT_TRUE(server->Start(0, kSize));
  WriteAndRead({client, server});
  WriteAndRead({server, client});
  WriteAndRead({client, server});
  const uint16_t before = server->cdcs_sent();
  EXPECT_TRUE(server->ReportProgress());
  EXPECT_EQ(server->cdcs_sent(), before);
  EXPECT_FALSE(server->ReportProgress());
  client.Poll();
  EXPECT_EQ(client->acknowledged(), 2U);
}

TEST_P(TransportTest, TheWriterSeesAReaderThatIsStillOnTcp) {
  const auto [writer, reader] = Open();
  ASSERT_EQ(writer.Write(1), 1U);
  reader.Poll();
  reader.header().tcp_read = 500;
  EXPECT_FALSE(reader->ReportProgress());
  EXPECT_EQ(writer->PeerTcpRead(), 500U);
}

TEST_P(MappedTransportTest, AWatchedRingNeedsNoCdcsUntilItsReaderSleeps) {
  const auto [client, server] = Open();
  ASSERT_TRUE(server->Start(0, kSize));
  const auto round_trip = [](End& from, End& to) {
    WriteAndRead({from, to});
    WriteAndRead({to, from});
  };
  server->Watch();
  round_trip(client, server);
  server.Poll();
  const uint64_t before = server->Arrivals();
  for (int i = 0; i < 100; ++i) round_trip(client, server);
  EXPECT_EQ(server->Arrivals(), before);

  server->ExpectCdc();
  for (int i = 0; i < 3; ++i) round_trip(client, server);
  EXPECT_EQ(server->Arrivals(), before + 3);
}

TEST_P(MappedTransportTest, AWatchedRingHoldsCorkedBytesBack) {
  const auto [writer, reader] = Open();
  reader->Watch();
  ASSERT_EQ(writer.Write(1), 1U);
  reader.Poll();
  ASSERT_TRUE(reader->following());
  ASSERT_EQ(reader.Read(1), 1U);
  ASSERT_TRUE(writer->CommitQuietly(10));
  EXPECT_EQ(reader->Fetch(10), 0U);
  ASSERT_TRUE(writer->Push());
  EXPECT_EQ(reader->Fetch(10), 10U);
}

TEST_P(MappedTransportTest, ARingInAnEpollSetIsNotWatched) {
  const auto [writer, reader] = Open();
  reader->WantEvents(true);
  reader->Watch();
  ASSERT_EQ(writer.Write(1), 1U);
  reader.Poll();
  EXPECT_FALSE(reader->following());
}

TEST_P(MappedTransportTest, ARefusedReaderSkipsTheLinkOnlyIfItMissesNothing) {
  const auto [writer, reader] = Open();
  const auto [other_writer, other_reader] = Open();
  reader->NoteRefusedRead();
  ASSERT_EQ(other_writer.Write(1), 1U);
  EXPECT_EQ(reader->Fetch(kSize), 0U);
  EXPECT_EQ(other_reader->Known(), 0U);

  for (const size_t total : {10U, 20U}) {
    ASSERT_EQ(writer.Write(10), 10U);
    EXPECT_EQ(reader->Fetch(kSize), total);
    EXPECT_TRUE(reader->IsUpToDate());
  }
  ASSERT_TRUE(writer->EndWriting(/*offer_resend=*/false));
  EXPECT_FALSE(reader->IsUpToDate());
}

// Only the reader itself moves that header's cursor.
TEST_P(RdmaTransportTest, ARefusedReaderStillAsksTheLink) {
  const auto [writer, reader] = Open();
  reader->NoteRefusedRead();
  ASSERT_EQ(writer.Write(10), 10U);
  EXPECT_EQ(reader->Fetch(kSize), 10U);
}

TEST_P(RdmaTransportTest, OwnSendsWakeNoSleeper) {
  const auto [writer, reader] = Open();
  linkgroup::Link& link = writer.link();
  link.AddSleeper();
  link.Arm();
  for (int i = 0; i < 100; ++i) ASSERT_EQ(writer.Write(1), 1U);
  EXPECT_EQ(sys::PollNow(link.channel_fd(), POLLIN), 0U);
  link.RemoveSleeper();
}

TEST_P(MappedTransportTest, OutOfCreditTheReaderScansEveryRing) {
  constexpr size_t kConnections = 200;
  constexpr size_t kWrites = 4;
  static_assert(kConnections * kWrites > wr::Messenger::kReceiveDepth);
  std::vector<Connection> connections;
  while (connections.size() < kConnections) connections.push_back(Open());
  for (size_t i = 0; i < kWrites; ++i) {
    for (const auto& [writer, reader] : connections) {
      writer.Poll();
      ASSERT_EQ(writer.Write(10), 10U);
    }
  }
  linkgroup::Link& link = groups_.client.link();
  EXPECT_TRUE(link.OwesScan());

  // The writer does nothing more, and may as well be stopped.
  groups_.server.link().PollLocking();
  for (const auto& [writer, reader] : connections) {
    EXPECT_EQ(reader.Read(kSize), 10 * kWrites);
  }
  link.PollLocking();
  EXPECT_FALSE(link.OwesScan());
  EXPECT_TRUE(link.active());
}

TEST_P(TransportTest, AFailedLinkKeepsWhatIsNeededToResend) {
  const auto [writer, reader] = Open();
  ASSERT_EQ(writer.Write(300), 300U);
  reader.Poll();
  ASSERT_EQ(reader.Read(100), 100U);
  writer.link().Fail();
  EXPECT_NE(writer.TakeNews() & kNewState, 0U);
  // The reader's first report has not been polled, and only a mapped writer can
  // look at its cursor.
  EXPECT_EQ(writer->EndWriting(/*offer_resend=*/true), GetParam() ? 100U : 0U);
  EXPECT_TRUE(
      std::ranges::equal(writer->tx().Span(0, 300), reader->rx().Span(0, 300)));
  EXPECT_EQ(reader.Read(kSize), 200U);
}

TEST_P(TransportTest, AnEndingReachesTheReaderAndTakesNothingFromIt) {
  const auto [writer, reader] = Open();
  ASSERT_EQ(writer.Write(300), 300U);
  ASSERT_EQ(writer->EndWriting(/*offer_resend=*/true), 0U);
  reader.TakeNews();
  ASSERT_TRUE(writer->Announce({.start = 1000,
                                .resend_from = 0,
                                .end = 300,
                                .resent = true,
                                .request = 0}));
  reader.Poll();
  EXPECT_EQ(reader.TakeNews(), kNewData | kNewState);
  EXPECT_EQ(reader.header().LoadEnd().value().end, 300U);
  EXPECT_TRUE(reader.header().resent.Load());
  EXPECT_TRUE(reader->EndRequested());
  EXPECT_EQ(reader.Read(kSize), 300U);
}

TEST_P(TransportTest, RefusesToResendFromBeyondTheEnd) {
  const auto [writer, reader] = Open();
  ASSERT_EQ(writer.Write(300), 300U);
  reader.header().resend_from.Store(301);
  ASSERT_TRUE(reader->Announce({.request = 301}));
  writer.Poll();
  EXPECT_EQ(writer->EndWriting(/*offer_resend=*/true), std::nullopt);
}

TEST_P(MappedTransportTest, ResendsFromASealThatTheReaderHasSincePassed) {
  const auto [writer, reader] = Open();
  reader.header().resend_from.Store(0);
  ASSERT_EQ(writer.Write(300), 300U);  // It had begun before the seal.
  reader.Poll();
  ASSERT_EQ(reader.Read(kSize), 300U);
  writer.Poll();
  ASSERT_EQ(writer->acknowledged(), 300U);
  EXPECT_EQ(writer->EndWriting(/*offer_resend=*/true), 0U);
}

TEST_P(MappedTransportTest, RefusesToResendWhatHasBeenOverwritten) {
  const auto [writer, reader] = Open();
  ASSERT_EQ(writer.Write(kSize), kSize);
  reader.Poll();
  ASSERT_EQ(reader.Read(kSize), kSize);
  writer.Poll();
  ASSERT_EQ(writer.Write(1), 1U);
  reader.header().resend_from.Store(0);
  EXPECT_EQ(writer->EndWriting(/*offer_resend=*/true), std::nullopt);
}

TEST_P(TransportTest, ARelativesReadSpoilsOursUntilWeResynchronise) {
  const auto [writer, reader] = Open();
  ASSERT_EQ(writer.Write(300), 300U);
  reader.Poll();
  reader->ShareCursor();
  reader.header().consumed = 100;
  EXPECT_EQ(reader.Read(kSize), 0U);
  reader->Resynchronise();
  EXPECT_EQ(reader.Read(kSize), 200U);
}

class GrowthTest : public TransportTest {};

TEST_P(GrowthTest, KeepsEveryUnreadByteWhereverTheCursorsAre) {
  for (const size_t read :
       {size_t{0}, size_t{1}, kSize / 3, kSize - 1, kSize, 5 * kSize + 77}) {
    const auto [writer, reader] = Open();
    while (reader->consumed() < read) {
      writer.Write(read - writer->produced());
      reader.Poll();
      reader.Read(kSize);
      reader->ReportConsumed();
      writer.Poll();
    }
    for (const size_t size : {2 * kSize, 4 * kSize, 32 * kSize}) {
      writer.Write(size);
      writer->Grow(size, 0);
    }
    EXPECT_GE(writer.Write(32 * kSize), 16 * kSize);
    while (reader->consumed() < 100 * kSize) {
      reader.Poll();
      ASSERT_NE(reader.Read(5000), 0U) << read;
      writer.Poll();
      if (writer->HasUsefulRoom()) writer.Write(32 * kSize);
    }
    EXPECT_EQ(reader->rx().size, 32 * kSize);
  }
}

TEST_P(GrowthTest, AnOlderViewServesUntilItsBytesHaveBeenRead) {
  const auto [writer, reader] = Open();
  ASSERT_EQ(writer.Write(kSize), kSize);
  reader.Poll();
  ASSERT_EQ(reader.Read(kSize - 100), kSize - 100);
  writer.Poll();
  ASSERT_EQ(writer.Write(kSize), kSize - 100);
  const Bytes wrapped = reader->rx().Span(kSize, kSize - 100);
  const std::vector<std::byte> before(wrapped.begin(), wrapped.end());

  writer->Grow(4 * kSize, 0);
  EXPECT_GT(writer.Write(4 * kSize), 2 * kSize);
  EXPECT_TRUE(std::ranges::equal(wrapped, before));
}

TEST_P(GrowthTest, TheReaderIsChargedForItOrRefuses) {
  const auto [writer, reader] = Open();
  linkgroup::RingBudget& budget = groups_.server.budget;
  const size_t used = budget.used;
  writer->Grow(4 * kSize, 0);
  EXPECT_TRUE(reader->ChargeGrowth());
  EXPECT_EQ(budget.used, used + 3 * kSize);
  budget.limit = 2 * budget.used;
  writer->Grow(8 * kSize, 0);
  EXPECT_FALSE(reader->ChargeGrowth());
  EXPECT_EQ(budget.used, used + 3 * kSize);
}

TEST_P(GrowthTest, ASizeBeyondTheMemoryIsIgnored) {
  const auto [writer, reader] = Open();
  reader.header().shape = 2 * linkgroup::kGrownRingSize;
  EXPECT_EQ(reader->rx().size, kSize);
}

INSTANTIATE_TEST_SUITE_P(Mapped, GrowthTest, testing::Values(true));

// One thread is preempted while it asks for CDCs again. Meanwhile the stream
// goes on, and another thread of the reader falls asleep.
class EndOfCoalescingTest : public TransportTest {
 protected:
  void SetUp() override {
#ifdef __SANITIZE_THREAD__
    GTEST_SKIP() << "ThreadSanitizer's runtime cannot be single-stepped";
#endif
    TransportTest::SetUp();
  }

  static constexpr int kFewestSteps = 10;

  Connection OpenStream() {
    const Connection connection = Open();
    while (!connection.reader->following()) WriteAndRead(connection);
    return connection;
  }
  static void FallAsleep(End& reader) {
    reader->ExpectCdc();
    reader.Poll();
    ASSERT_FALSE(reader->following());
    ASSERT_EQ(reader->Available(), 0U);
    reader.TakeNews();
  }
  static bool IsWoken(End& reader) {
    reader.Poll();
    return (reader.TakeNews() & kNewData) != 0;
  }
};

TEST_P(EndOfCoalescingTest, AWriteMeanwhileWakesTheSleeper) {
  int step = 0;
  for (;; ++step) {
    const Connection stream = OpenStream();
    const auto meanwhile = [&] {
      FallAsleep(stream.reader);
      ASSERT_EQ(stream.writer.Write(1), 1U);
    };
    if (!PreemptAfter(step, [&] { stream.reader->ExpectCdc(); }, meanwhile))
      break;
    ASSERT_TRUE(IsWoken(stream.reader)) << "after instruction " << step;
  }
  EXPECT_GT(step, kFewestSteps);
}

TEST_P(EndOfCoalescingTest, CoalescingThatBeginsAgainMeanwhileIsNotForgotten) {
  int step = 0;
  for (;; ++step) {
    const Connection stream = OpenStream();
    if (!PreemptAfter(
            step, [&] { stream.reader->ExpectCdc(); },
            [&] { WriteAndRead(stream); }))
      break;
    FallAsleep(stream.reader);
    ASSERT_EQ(stream.writer.Write(1), 1U);
    ASSERT_TRUE(IsWoken(stream.reader)) << "after instruction " << step;
  }
  EXPECT_GT(step, kFewestSteps);
}

INSTANTIATE_TEST_SUITE_P(Mapped, EndOfCoalescingTest, testing::Values(true));

INSTANTIATE_TEST_SUITE_P(, TransportTest, testing::Bool(),
                         [](const auto& info) {
                           return info.param ? "Mapped" : "Rdma";
                         });

}  // namespace
}  // namespace smcsock
