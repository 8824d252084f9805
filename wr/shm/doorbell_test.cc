#include "wr/shm/doorbell.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <optional>
#include <utility>

#include "base/sys.h"
#include "gtest/gtest.h"

namespace smcsock::wr::shm {
namespace {

// Far more than a socket's buffer holds.
constexpr int kFlood = 20'000;

Doorbell Opened() {
  Doorbell bell;
  EXPECT_EQ(bell.Open(), 0);
  return bell;
}

bool Rings(const Doorbell& bell) {
  return sys::PollNow(bell.fd(), POLLIN) != 0;
}

PrivateFd Netlink(int protocol, std::optional<uint32_t> connected_to) {
  PrivateFd fd =
      PrivateFd::Open([=] { return socket(AF_NETLINK, SOCK_DGRAM, protocol); });
  EXPECT_TRUE(fd);
  if (connected_to) {
    const sockaddr_nl to{.nl_family = AF_NETLINK, .nl_pid = *connected_to};
    EXPECT_EQ(sys::Call(SYS_connect, fd.get(), &to, sizeof to), 0);
  }
  return fd;
}

TEST(Doorbell, RingsUntilItIsSilenced) {
  const Doorbell bell = Opened();
  EXPECT_FALSE(bell.Silence());
  for (int i = 0; i < 10; ++i) bell.RingSelf();
  EXPECT_TRUE(Rings(bell));
  EXPECT_TRUE(bell.Silence());
  EXPECT_FALSE(Rings(bell));
}

TEST(Doorbell, APeerInOurNamespaceCostsNoDescriptor) {
  const Doorbell ours = Opened();
  const Doorbell theirs = Opened();
  if (sys::GetOption<uint64_t>(ours.fd(), SOL_SOCKET, SO_NETNS_COOKIE) == 0) {
    GTEST_SKIP() << "only Linux 5.14 and later name a socket's namespace";
  }
  const int spare = PrivateFd::Spare();
  const auto peer = PeerDoorbell::From(theirs.NewRinger());
  ASSERT_TRUE(peer);
  EXPECT_EQ(PrivateFd::Spare(), spare);
  ours.Ring(*peer);
  EXPECT_TRUE(Rings(theirs));
  EXPECT_FALSE(Rings(ours));
}

TEST(Doorbell, RefusesWhatIsNoRinger) {
  EXPECT_FALSE(
      PeerDoorbell::From(PrivateFd::Open([] { return eventfd(0, 0); })));
  EXPECT_FALSE(PeerDoorbell::From(
      PrivateFd::Open([] { return socket(AF_UNIX, SOCK_DGRAM, 0); })));
  EXPECT_FALSE(PeerDoorbell::From(Netlink(NETLINK_ROUTE, 0)));
  EXPECT_FALSE(PeerDoorbell::From(Netlink(NETLINK_USERSOCK, std::nullopt)));
  // That is a port that an ordinary program would have.
  EXPECT_FALSE(PeerDoorbell::From(Netlink(NETLINK_USERSOCK, getpid())));
}

TEST(Doorbell, TakesNoDescriptors) {
  const Doorbell bell = Opened();
  const PrivateFd ringer = bell.NewRinger();
  const int passed = STDIN_FILENO;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof passed)> control{};
  char byte = 0;
  iovec piece{&byte, 1};
  const msghdr message{.msg_iov = &piece,
                       .msg_iovlen = 1,
                       .msg_control = control.data(),
                       .msg_controllen = control.size()};
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  *header = {CMSG_LEN(sizeof passed), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), &passed, sizeof passed);
  EXPECT_EQ(sys::Call(SYS_sendmsg, ringer.get(), &message, 0), -EINVAL);
}

// Runs `test` in a child, with a doorbell that was made before the child moved
// to a network namespace of its own.
void AcrossNamespaces(void (*test)(const Doorbell& theirs, PrivateFd ringer)) {
  constexpr int kNoNamespaces = 77;
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);  // A ring that blocks ends here.
    const Doorbell theirs = Opened();
    PrivateFd ringer = theirs.NewRinger();
    if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) _exit(kNoNamespaces);
    test(theirs, std::move(ringer));
    fflush(stdout);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  if (WIFEXITED(status) && WEXITSTATUS(status) == kNoNamespaces) {
    GTEST_SKIP() << "user namespaces are not allowed";
  }
  EXPECT_EQ(status, 0);
}

TEST(Doorbell, RingsInAnotherNetworkNamespace) {
  AcrossNamespaces([](const Doorbell& theirs, PrivateFd ringer) {
    const auto peer = PeerDoorbell::From(std::move(ringer));
    ASSERT_TRUE(peer);
    Opened().Ring(*peer);
    EXPECT_TRUE(Rings(theirs));
  });
}

TEST(Doorbell, APeerThatKeepsTheRingerCannotBlockOrRedirectUs) {
  AcrossNamespaces([](const Doorbell& theirs, PrivateFd ringer) {
    const int kept = dup(ringer.get());
    const auto peer = PeerDoorbell::From(std::move(ringer));
    ASSERT_TRUE(peer);
    ASSERT_EQ(fcntl(kept, F_SETFL, 0), 0);
    const sockaddr nowhere{.sa_family = AF_UNSPEC};
    ASSERT_EQ(connect(kept, &nowhere, sizeof nowhere), 0);
    const Doorbell ours = Opened();
    for (int i = 0; i < kFlood; ++i) ours.Ring(*peer);
    EXPECT_TRUE(theirs.Silence());
  });
}

}  // namespace
}  // namespace smcsock::wr::shm
