#include "tools/cli/terminal.h"

#include <clocale>

#include "gtest/gtest.h"

namespace smcsock::cli {
namespace {

class TerminalTest : public testing::Test {
  void SetUp() override {
    ASSERT_NE(std::setlocale(LC_CTYPE, "C.UTF-8"), nullptr);
  }
};

TEST_F(TerminalTest, KeepsTextAndDisarmsTheRest) {
  EXPECT_EQ(Printable("café"), "café");
  EXPECT_EQ(Printable("a\033[2J\n\r\177"), "a?[2J???");
  EXPECT_EQ(Printable("\u009b1m"), "?1m");
  EXPECT_EQ(Printable("a\xff\xc3"), "a??");
  EXPECT_EQ(Printable({'a', '\xe2', '\x80', '\xae'}), "a?");  // Right to left.
}

TEST_F(TerminalTest, AlignsByWidthOnScreen) {
  Table table({{"NAME"}, {"N", Table::kRight}});
  EXPECT_TRUE(table.empty());
  table.Add({{"日本語"}, {"1"}});
  table.Add({{"é"}, {"200"}});
  EXPECT_EQ(table.Render(80, false),
            "NAME      N\n"
            "日本語    1\n"
            "é       200\n");
}

TEST_F(TerminalTest, WrapsAndLosesNothing) {
  Table table({{}, {}});
  table.Add({{"id"}, {"two words"}});
  table.Add({{"x"}, {"unbreakable"}});
  EXPECT_EQ(table.Render(10, false),
            "id  two\n"
            "    words\n"
            "x   unbrea\n"
            "    kable\n");
}

TEST_F(TerminalTest, WrapsProseBeforeItBreaksAnAddress) {
  Table table({{}, {}});
  table.Add({{"127.0.0.1:80"}, {"on TCP"}});
  EXPECT_EQ(table.Render(17, false),
            "127.0.0.1:80  on\n"
            "              TCP\n");
}

TEST_F(TerminalTest, ColourTakesNoRoom) {
  Table table({{}, {}});
  table.Add({{"ok", Colour::kGreen}, {"x"}});
  EXPECT_EQ(table.Render(5, true), "\033[32mok\033[0m  x\n");
  EXPECT_EQ(table.Render(5, false), "ok  x\n");
}

}  // namespace
}  // namespace smcsock::cli
