#include <fcntl.h>

#include <array>
#include <climits>

#include "tests/api/pair.h"

namespace smcsock::test {
namespace {

void ExpectBadSocket(smcsock_socket* bad) {
  char byte = 0;
  void* space = nullptr;
  const void* view = nullptr;
  const iovec vector = {&byte, 1};
  smcsock_info info{};
  const Poller poller = *Poller::Create();
  EXPECT_FAILS(smcsock_accept(bad, 0), EBADF);
  EXPECT_FAILS(smcsock_release(bad), EBADF);
  EXPECT_FAILS(smcsock_fd(bad), EBADF);
  EXPECT_FAILS(smcsock_shutdown(bad, SHUT_WR), EBADF);
  EXPECT_FAILS(smcsock_close(bad), EBADF);
  EXPECT_FAILS(smcsock_send(bad, &byte, 1, 0), EBADF);
  EXPECT_FAILS(smcsock_sendv(bad, &vector, 1, 0), EBADF);
  EXPECT_FAILS(smcsock_recv(bad, &byte, 1, 0), EBADF);
  EXPECT_FAILS(smcsock_recvv(bad, &vector, 1, 0), EBADF);
  EXPECT_FAILS(smcsock_reserve(bad, &space, 1, 0), EBADF);
  EXPECT_FAILS(smcsock_commit(bad, 1, 0), EBADF);
  EXPECT_FAILS(smcsock_view(bad, &view, 0), EBADF);
  EXPECT_FAILS(smcsock_consume(bad, 1), EBADF);
  EXPECT_FAILS(smcsock_get_info(bad, &info, sizeof(info)), EBADF);
  EXPECT_FAILS(smcsock_wait_upgrade(bad, 0), EBADF);
  EXPECT_FAILS(smcsock_poller_watch(poller.get(), bad, SMCSOCK_READABLE, 0),
               EBADF);
}

void ExpectBadPoller(smcsock_poller* bad) {
  const Pair pair;
  smcsock_event event{};
  EXPECT_FAILS(smcsock_poller_watch(bad, pair.near.get(), SMCSOCK_READABLE, 0),
               EBADF);
  EXPECT_FAILS(smcsock_poller_watch_fd(bad, 0, SMCSOCK_READABLE, 0), EBADF);
  EXPECT_FAILS(smcsock_poller_wait(bad, &event, 1, 0), EBADF);
  EXPECT_FAILS(smcsock_poller_fd(bad), EBADF);
  EXPECT_FAILS(smcsock_poller_close(bad), EBADF);
}

TEST(Handles, NullAndWildOnesAreRefused) {
  int other = 0;
  ExpectBadSocket(nullptr);
  ExpectBadSocket(reinterpret_cast<smcsock_socket*>(&other));
  ExpectBadSocket(reinterpret_cast<smcsock_socket*>(UINTPTR_MAX));
  ExpectBadPoller(nullptr);
  ExpectBadPoller(reinterpret_cast<smcsock_poller*>(&other));
}

TEST(Handles, StaleOnesAreRefusedThoughTheirDescriptorIsReused) {
  Pair pair;
  smcsock_socket* released = pair.near.get();
  pair.near = *Socket::Adopt(*pair.near.Release());
  ExpectBadSocket(released);
  smcsock_socket* closed = pair.near.get();
  EXPECT_FALSE(pair.near.Close());
  ExpectBadSocket(closed);
  smcsock_poller* poller = Poller::Create()->get();
  const Poller successor = *Poller::Create();
  ExpectBadPoller(poller);
}

TEST(Handles, OneKindDoesNotPassForAnother) {
  Listener listener;
  const Pair pair;
  const Poller poller = *Poller::Create();
  ExpectBadSocket(reinterpret_cast<smcsock_socket*>(poller.get()));
  ExpectBadPoller(reinterpret_cast<smcsock_poller*>(pair.near.get()));
  EXPECT_FAILS(smcsock_accept(pair.near.get(), 0), EINVAL);
  EXPECT_FAILS(smcsock_send(listener.socket.get(), "x", 1, 0), ENOTCONN);
  EXPECT_EQ(listener.socket.View(0).error().value(), ENOTCONN);
}

TEST(Adopting, TakesOnlyTcpThatHasNoHandle) {
  const Pair pair;
  EXPECT_FAILS(smcsock_adopt(-1), EBADF);
  EXPECT_FAILS(smcsock_adopt(pair.near.fd()), EEXIST);
  for (const auto& [fd, error] :
       {std::pair{open("/dev/null", O_RDONLY), ENOTSOCK},
        {socket(AF_INET, SOCK_DGRAM, 0), EPROTONOSUPPORT},
        {socket(AF_UNIX, SOCK_STREAM, 0), EPROTONOSUPPORT},
        {socket(AF_INET, SOCK_STREAM, 0), ENOTCONN}}) {
    EXPECT_FAILS(smcsock_adopt(fd), error);
    EXPECT_EQ(close(fd), 0);
  }
}

TEST(Addresses, MustBeIp) {
  const sockaddr local = {AF_UNIX};
  EXPECT_FAILS(smcsock_listen(nullptr, 16, 1), EINVAL);
  EXPECT_FAILS(smcsock_connect(&local, 0, 0), EINVAL);
  EXPECT_FAILS(smcsock_connect(&local, sizeof(local), 0), EAFNOSUPPORT);
}

using Misuse = BothModes;
INSTANTIATE_BOTH_MODES(Misuse);

TEST_P(Misuse, BadArgumentsChangeNothing) {
  char byte = 0;
  void* space = nullptr;
  const std::array<iovec, 2> huge = {{{&byte, SSIZE_MAX}, {&byte, 1}}};
  Say(far, "x");
  EXPECT_FAILS(smcsock_send(near.get(), nullptr, 1, 0), EINVAL);
  EXPECT_FAILS(smcsock_send(near.get(), &byte, SIZE_MAX, 0), EINVAL);
  EXPECT_FAILS(smcsock_sendv(near.get(), nullptr, 1, 0), EINVAL);
  EXPECT_FAILS(smcsock_sendv(near.get(), huge.data(), -1, 0), EINVAL);
  EXPECT_FAILS(smcsock_sendv(near.get(), huge.data(), 2, 0), EINVAL);
  EXPECT_FAILS(smcsock_recv(near.get(), nullptr, 1, 0), EINVAL);
  EXPECT_FAILS(smcsock_recv(near.get(), &byte, 0, 0), EINVAL);
  EXPECT_FAILS(smcsock_reserve(near.get(), nullptr, 1, 0), EINVAL);
  EXPECT_FAILS(smcsock_reserve(near.get(), &space, 0, 0), EINVAL);
  EXPECT_FAILS(smcsock_view(near.get(), nullptr, 0), EINVAL);
  EXPECT_FAILS(smcsock_get_info(near.get(), nullptr, 8), EINVAL);
  EXPECT_FAILS(smcsock_shutdown(near.get(), 9), EINVAL);
  EXPECT_EQ(smcsock_send(near.get(), nullptr, 0, 0), 0);
  EXPECT_EQ(Hear(near, 1), "x");
  EXPECT_EQ(near.Info()->ring_bytes_received, upgraded() ? 1 : 0);
}

TEST_P(Misuse, CommitStaysWithinTheReservation) {
  EXPECT_FAILS(smcsock_commit(near.get(), 1, 0), EINVAL);
  const std::span<std::byte> space = *near.Reserve(1, kPatience);
  ASSERT_EQ(space.size(), 1);
  space[0] = std::byte{'x'};
  EXPECT_FAILS(smcsock_commit(near.get(), 2, 0), EINVAL);
  EXPECT_FAILS(smcsock_send(near.get(), "y", 1, 0), EBUSY);
  EXPECT_EQ(*near.Commit(1), 1);
  EXPECT_FAILS(smcsock_commit(near.get(), 1, 0), EINVAL);
  EXPECT_FALSE(near.Close());
  EXPECT_EQ(Hear(far, 9), "x");
}

TEST_P(Misuse, ConsumeStaysWithinTheView) {
  char byte = 0;
  Say(near, "ab");
  EXPECT_FAILS(smcsock_consume(far.get(), 1), EINVAL);
  ASSERT_EQ(far.View(kPatience)->size(), 2);
  EXPECT_FAILS(smcsock_consume(far.get(), 3), EINVAL);
  EXPECT_FAILS(smcsock_recv(far.get(), &byte, 1, 0), EBUSY);
  EXPECT_FALSE(far.Consume(1));
  EXPECT_FAILS(smcsock_consume(far.get(), 1), EINVAL);
  EXPECT_EQ(Hear(far, 1), "b");
}

TEST_P(Misuse, ThePollerChecksItsArguments) {
  Poller poller = *Poller::Create();
  smcsock_event event{};
  EXPECT_EQ(poller.Watch(near, 1U << 30, 0).value(), EINVAL);
  EXPECT_EQ(poller.Watch(-1, SMCSOCK_READABLE, 0).value(), EBADF);
  EXPECT_FAILS(smcsock_poller_wait(poller.get(), nullptr, 1, 0), EINVAL);
  EXPECT_FAILS(smcsock_poller_wait(poller.get(), &event, 0, 0), EINVAL);
}

}  // namespace
}  // namespace smcsock::test
