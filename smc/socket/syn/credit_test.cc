#include "smc/socket/syn/credit.h"

#include <gtest/gtest.h>

namespace smcsock::syn {
namespace {

uint8_t Key(uint8_t network, uint16_t port) {
  return Credit::KeyOf(
      {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 255, network, 0, 0, 1}, port});
}

int SpendAll(Credit& credit, uint8_t key) {
  int count = 0;
  while (credit.Spend(key)) ++count;
  return count;
}

TEST(Credit, RunsOutForEachDestinationAlone) {
  Credit credit;
  EXPECT_EQ(SpendAll(credit, Key(10, 80)), Credit::kFull);
  EXPECT_EQ(SpendAll(credit, Key(10, 81)), Credit::kFull);
}

TEST(Credit, LoopbackStartsLowAndAMissRenewsIt) {
  Credit credit;
  const uint8_t key = Key(127, 80);
  EXPECT_EQ(SpendAll(credit, key), Credit::kForMiss);
  credit.OnMiss(key);
  EXPECT_EQ(SpendAll(credit, key), Credit::kForMiss);
}

TEST(Credit, DoesNotPileUp) {
  Credit credit;
  const uint8_t key = Key(10, 80);
  SpendAll(credit, key);
  credit.OnProof(key);
  credit.OnProof(key);
  credit.OnMiss(key);
  EXPECT_EQ(SpendAll(credit, key), Credit::kFull);
}

}  // namespace
}  // namespace smcsock::syn
