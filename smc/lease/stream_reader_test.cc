#include "smc/lease/stream_reader.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace smcsock {
namespace {

constexpr size_t kRingSize = 1024;
constexpr uint64_t kStart = 100;

struct FakeTcp final : TcpInput {
  State Look(uint64_t /*counted*/) override { return state; }
  size_t Discard(size_t size) override {
    size = std::min(size, state.queued);
    state.queued -= size;
    state.offset += size;
    return size;
  }
  bool TryLock() override { return !locked_by_relative; }
  void Unlock() override {}

  State state{.offset = kStart};
  bool locked_by_relative = false;
};

// The writer has switched at kStart, and has put 30 bytes in the ring.
class StreamReaderTest : public testing::Test {
 protected:
  StreamReaderTest() {
    header_.start.Store(kStart);
    header_.produced = 30;
  }

  RingHeader header_{};
  FakeTcp tcp_;
  const RingView ring_{.header = &header_, .size = kRingSize};
  StreamReader mapped_{ring_, /*ends_by_message=*/false, tcp_};
  StreamReader rdma_{ring_, /*ends_by_message=*/true, tcp_};
};

TEST_F(StreamReaderTest, TheRingWaitsForTheBytesBeforeIt) {
  tcp_.state = {.offset = kStart - 10, .queued = 4};
  EXPECT_EQ(mapped_.Inspect().readable(), 4U);
  tcp_.state.queued = 10;
  EXPECT_EQ(mapped_.Inspect().readable(), 40U);
  EXPECT_FALSE(mapped_.Inspect().reached_ring);
}

TEST_F(StreamReaderTest, CountsATailOnceAndDiscardsOnlyWhatHasBeenRead) {
  header_.EndWriting(30, /*offer_resend=*/true);
  tcp_.state.queued = 20;
  EXPECT_EQ(mapped_.Update().readable(), 30U);
  EXPECT_EQ(tcp_.state.queued, 20U);

  ASSERT_TRUE(mapped_.Consume(0, 25));
  StreamReader::Status status = mapped_.Update();
  EXPECT_EQ(tcp_.state.queued, 0U);
  EXPECT_EQ(status.duplicates, 5U);
  EXPECT_FALSE(status.can_leave);

  tcp_.state.queued = 10 + 7;
  status = mapped_.Update();
  EXPECT_EQ(status.readable(), 5U + 7);
  EXPECT_EQ(tcp_.state.queued, 5U + 7);
  EXPECT_TRUE(status.complete);
}

TEST_F(StreamReaderTest, DiscardsNothingWhileARelativeDoes) {
  header_.EndWriting(30, /*offer_resend=*/true);
  tcp_.state.queued = 30;
  ASSERT_TRUE(mapped_.Consume(0, 10));
  tcp_.locked_by_relative = true;
  EXPECT_EQ(mapped_.Update().queued_duplicates, 10U);
}

TEST_F(StreamReaderTest, ARelativesReadSpoilsOursAndOurFinish) {
  ASSERT_TRUE(mapped_.Consume(0, 10));
  EXPECT_FALSE(mapped_.Consume(0, 10));
  EXPECT_FALSE(mapped_.Finish(0));
  EXPECT_TRUE(mapped_.Finish(10));
  EXPECT_FALSE(mapped_.Consume(10, 1));
}

TEST_F(StreamReaderTest, TrustsAFinOnlyOnAMappedRing) {
  ASSERT_TRUE(mapped_.Consume(0, 30));
  tcp_.state.ended = true;
  EXPECT_TRUE(mapped_.Inspect().complete);
  EXPECT_FALSE(rdma_.Inspect().complete);
  EXPECT_TRUE(rdma_.Inspect().awaits_link);
}

TEST_F(StreamReaderTest, TheTailOutlastsAReset) {
  rdma_.MarkLost();
  EXPECT_TRUE(rdma_.Inspect().reset_due);
  rdma_.MarkReset();
  EXPECT_EQ(rdma_.Inspect().in_ring, 30U);
  EXPECT_FALSE(rdma_.Inspect().complete);
  ASSERT_TRUE(rdma_.Consume(0, 30));
  EXPECT_TRUE(rdma_.Inspect().complete);
}

TEST_F(StreamReaderTest, AWaiverSparesTheResendAndKeepsTheTail) {
  mapped_.Waive();
  EXPECT_EQ(header_.EndWriting(30, /*offer_resend=*/true).resend_from, 30U);
  EXPECT_EQ(mapped_.Inspect().in_ring, 30U);
  EXPECT_TRUE(mapped_.Inspect().can_never_leave);
}

TEST_F(StreamReaderTest, AWaiverDiscardsNothingFromBeforeTheRing) {
  header_.EndWriting(30, /*offer_resend=*/true);
  tcp_.state = {.offset = kStart - 10, .queued = 10 + 20};
  mapped_.Waive();
  EXPECT_EQ(mapped_.Update().before_ring, 10U);
}

TEST_F(StreamReaderTest, AfterACutTheRingFillsTheGapInTcp) {
  header_.EndWriting(30, /*offer_resend=*/true);
  header_.cut.Store(10);
  tcp_.state.queued = 10 + 25;
  EXPECT_EQ(mapped_.Update().readable(), 30U + 25);
  ASSERT_TRUE(mapped_.Consume(0, 29));
  EXPECT_TRUE(mapped_.Update().can_never_leave);
  EXPECT_EQ(tcp_.state.queued, 25U);
  ASSERT_TRUE(mapped_.Consume(29, 1));
  EXPECT_TRUE(mapped_.Update().complete);
  EXPECT_EQ(tcp_.state.queued, 25U);
}

// Only a CDC proves that an adapter has placed the bytes before it.
TEST_F(StreamReaderTest, ACutDoesNotVouchForTheRingsBytes) {
  header_.EndWriting(50, /*offer_resend=*/true);
  header_.cut.Store(10);
  tcp_.state.queued = 10 + 25;
  EXPECT_EQ(rdma_.Update().readable(), 30U);
  ASSERT_TRUE(rdma_.Consume(0, 30));
  const StreamReader::Status status = rdma_.Update();
  EXPECT_EQ(status.readable(), 0U);
  EXPECT_TRUE(status.awaits_link && !status.complete && !status.lost);
  header_.produced = 50;
  EXPECT_EQ(rdma_.Update().readable(), 20U + 25);
}

TEST_F(StreamReaderTest, AReadAcrossTheGapBehindOurBackResets) {
  header_.EndWriting(30, /*offer_resend=*/true);
  header_.cut.Store(10);
  tcp_.state = {.offset = kStart + 11, .queued = 5};
  EXPECT_TRUE(mapped_.Update().reset_due);
}

TEST_F(StreamReaderTest, BytesThatOvertookTheStartStayReadable) {
  RingHeader header{};
  StreamReader reader({.header = &header, .size = kRingSize},
                      /*ends_by_message=*/true, tcp_);
  tcp_.state.queued = 20;
  ASSERT_EQ(reader.Inspect().readable(), 20U);
  header.start.Store(kStart);
  header.produced = 5;
  EXPECT_EQ(reader.Inspect().before_ring, 20U);
  EXPECT_EQ(reader.Inspect().readable(), 20U);

  tcp_.Discard(8);
  header.EndWriting(30, /*offer_resend=*/true);
  EXPECT_EQ(reader.Update().position, 8U);
  EXPECT_EQ(reader.Update().readable(), 12U);
}

TEST_F(StreamReaderTest, RefusesImpossibleCursors) {
  header_.produced = kRingSize + 1;
  EXPECT_TRUE(mapped_.Inspect().broken);
  header_.produced = 30;
  header_.resend_from.Store(0);
  for (const uint64_t end : {uint64_t{29}, kRingSize + 1}) {
    header_.end.Store(end);
    EXPECT_TRUE(mapped_.Inspect().broken) << end;
  }
  header_.end.Store(30);
  EXPECT_FALSE(mapped_.Inspect().broken);
  header_.resend_from.Store(31);
  EXPECT_TRUE(mapped_.Inspect().broken);
}

}  // namespace
}  // namespace smcsock
