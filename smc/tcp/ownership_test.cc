#include "smc/tcp/ownership.h"

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/sys.h"
#include "smc/tcp/tcp.h"
#include "smc/tcp/test_connection.h"

namespace smcsock::ownership {
namespace {

// Record locks tell only processes apart.
pid_t Spawn(auto body) {
  const pid_t child = fork();
  if (child == 0) _exit(body() ? 0 : 1);
  return child;
}

bool Result(pid_t child) {
  int status = 0;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  EXPECT_TRUE(WIFEXITED(status));
  return status == 0;
}

class OwnershipTest : public testing::Test {
 protected:
  bool ChildAcquires() {
    return Result(Spawn([&] { return Acquire(fd_, box_.id()); }));
  }

  TestConnection tcp_;
  const int fd_ = tcp_.opener;
  RequestBox box_;
};

TEST_F(OwnershipTest, AnOwnerKeepsOthersOutUntilItReleases) {
  ASSERT_TRUE(Acquire(fd_, box_.id()));
  EXPECT_FALSE(ChildAcquires());
  EXPECT_FALSE(Result(Spawn([&] { return TryClaim(fd_, Wish::kEverything); })));
  Release(fd_);
  EXPECT_TRUE(Result(Spawn([&] { return TryClaim(fd_, Wish::kEverything); })));
  // We still use it through TCP.
  EXPECT_FALSE(ChildAcquires());
  EXPECT_TRUE(tcp::IsEstablished(fd_));
}

TEST_F(OwnershipTest, AClaimAsksTheOwnerAndWaits) {
  ASSERT_TRUE(Acquire(fd_, box_.id()));
  EXPECT_EQ(FindWish(fd_), Wish::kNothing);
  const pid_t child = Spawn([&] {
    AwaitClaim(fd_, Wish::kEverything, Reason::kExec);
    return true;
  });
  pollfd entry{.fd = box_.fd(), .events = POLLIN};
  EXPECT_EQ(poll(&entry, 1, 30'000), 1);
  const RequestBox::Request request =
      box_.Take().value_or(RequestBox::Request{});
  EXPECT_EQ(request.inode, sys::SocketInode(fd_));
  EXPECT_EQ(request.reason, Reason::kExec);
  EXPECT_EQ(FindWish(fd_), Wish::kEverything);
  Release(fd_);
  EXPECT_TRUE(Result(child));
}

TEST_F(OwnershipTest, APinOutlivesItsProcess) {
  ASSERT_TRUE(Result(Spawn([&] {
    Pin(fd_);
    return true;
  })));
  EXPECT_FALSE(Acquire(fd_, box_.id()));
  EXPECT_TRUE(TryClaim(fd_, Wish::kEverything));
}

TEST_F(OwnershipTest, SharedWritesSatisfyOnlyARelative) {
  ASSERT_TRUE(Acquire(fd_, box_.id()));
  ShareWrites(fd_);
  EXPECT_TRUE(Result(Spawn([&] { return TryClaim(fd_, Wish::kWritesEnded); })));
  EXPECT_FALSE(Result(Spawn([&] { return TryClaim(fd_, Wish::kEverything); })));
}

TEST_F(OwnershipTest, ADeadOwnerBreaksOnlyWhatItsHazardsSay) {
  const auto broken = [&](Hazards hazards, Wish wish) {
    EXPECT_TRUE(Result(Spawn([&] {
      NoteHazards(fd_, {true, true}, {});
      const bool acquired = Acquire(fd_, box_.id());
      NoteHazards(fd_, {}, hazards);
      return acquired;
    })));
    return Result(
        Spawn([&] { return TryClaim(fd_, wish).value_or(Claimed{}).broken; }));
  };
  EXPECT_FALSE(broken({}, Wish::kEverything));
  EXPECT_TRUE(broken({.sending = true}, Wish::kWritesEnded));
  EXPECT_TRUE(broken({.receiving = true}, Wish::kEverything));
  EXPECT_FALSE(broken({.receiving = true}, Wish::kWritesEnded));
}

TEST_F(OwnershipTest, AStoppedOwnerIsOvertakenUnlessItHasAHazard) {
  const pid_t owner = Spawn([&] {
    return Acquire(fd_, box_.id()) && raise(SIGSTOP) == 0 && WasOvertaken(fd_);
  });
  ASSERT_EQ(waitpid(owner, nullptr, WUNTRACED), owner);
  NoteHazards(fd_, {}, {.sending = true});
  EXPECT_FALSE(TryClaim(fd_, Wish::kWritesEnded));
  NoteHazards(fd_, {.sending = true}, {});
  EXPECT_FALSE(TryClaim(fd_, Wish::kWritesEnded).value_or(Claimed{}).locked);
  kill(owner, SIGCONT);
  EXPECT_TRUE(Result(owner));
}

}  // namespace
}  // namespace smcsock::ownership
