#include <sys/wait.h>

#include <cstdlib>

#include "tests/api/pair.h"

namespace smcsock::test {
namespace {

template <typename Body>
void InChild(Body body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    body();
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

TEST(Fork, TheChildAndThenTheParentCarryOnWithTheStream) {
  Pair pair;
  pair.Upgrade();
  Say(pair.far, "abcd");
  Say(pair.near, "1");
  ASSERT_EQ(Text(*pair.near.View(kPatience)), "abcd");
  ASSERT_FALSE(pair.near.Consume(1));
  ASSERT_TRUE(pair.near.Reserve(1, kPatience));
  InChild([&] {
    EXPECT_FAILS(smcsock_commit(pair.near.get(), 1, 0), EINVAL);
    EXPECT_EQ(Hear(pair.near, 2), "bc");
    Say(pair.near, "2");
    EXPECT_FALSE(pair.near.Close());
  });
  EXPECT_EQ(*pair.near.Commit(0), 0);
  EXPECT_EQ(Hear(pair.near, 1), "d");
  Say(pair.near, "3");
  EXPECT_EQ(Hear(pair.far, 3), "123");
}

// The child upgrades, writes what the parent does not read yet, and ends.
template <typename End>
void ExpectLastWordsArrive(End end) {
  Listener listener;
  const pid_t child = fork();
  if (child == 0) {
    Socket near = *Socket::Connect(listener.address(), Listener::kLength);
    if (near.WaitUpgrade(kPatience) || Hear(near, 2) != "go") _exit(1);
    Say(near, "last words");
    end();
  }
  Socket far = *listener.socket.Accept(kPatience);
  EXPECT_FALSE(far.WaitUpgrade(kPatience));
  Say(far, "go");
  int status = -1;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(Hear(far, 10), "last words");
  char byte = 0;
  EXPECT_EQ(smcsock_recv(far.get(), &byte, 1, kPatience), 0);
}

TEST(Ending, Exit) {
  std::fflush(nullptr);
  ExpectLastWordsArrive([] { std::exit(0); });
}

TEST(Ending, ExitWithoutHandlers) {
  ExpectLastWordsArrive([] { _exit(0); });
}

TEST(Ending, Exec) {
  ExpectLastWordsArrive([] {
    execl("/bin/true", "true", nullptr);
    _exit(1);
  });
}

}  // namespace
}  // namespace smcsock::test
