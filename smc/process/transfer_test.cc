// Real sockets, the progress thread and shm links, all in this process.

#include "smc/io/transfer.h"

#include <gtest/gtest.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <thread>
#include <vector>

#include "base/clock.h"
#include "base/settings.h"
#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/lease/lease.h"
#include "smc/process/descriptors.h"
#include "smc/process/process.h"
#include "smc/state/publisher.h"
#include "smc/tcp/test_connection.h"

namespace smcsock {
namespace {

constexpr Nanos kPatience = 60 * kSecond;

uint8_t ByteAt(uint64_t position) { return position % 251; }

// Writes and checks a pattern that depends on the position in the stream.
class End {
 public:
  End(Socket* socket, int fd) : socket_(*socket), fd_(fd) {}

  void Write(size_t size) {
    std::vector<uint8_t> bytes(size);
    for (uint8_t& byte : bytes) byte = ByteAt(written_++);
    const int64_t count =
        Send({socket_, fd_, MSG_NOSIGNAL}, {bytes.data(), size}, [&] {
          return sys::Call(SYS_sendto, fd_, bytes.data(), size, MSG_NOSIGNAL);
        });
    ASSERT_EQ(count, static_cast<int64_t>(size));
  }
  // The same through a pipe. `size` is at most what that holds.
  void Splice(size_t size) {
    static const std::vector<uint8_t> pattern = [] {
      std::vector<uint8_t> bytes(128 << 10);
      for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = ByteAt(i);
      return bytes;
    }();
    std::array<int, 2> ends{};
    ASSERT_EQ(pipe(ends.data()), 0);
    ASSERT_EQ(write(ends[1], &pattern[ByteAt(written_)], size),
              static_cast<ssize_t>(size));
    close(ends[1]);
    written_ += size;
    while (SpliceFromPipe({socket_, fd_, 0}, ends[0], size, 0, [&] {
             return sys::Call(SYS_splice, ends[0], 0, fd_, 0, size, 0);
           }) > 0) {
    }
    close(ends[0]);
  }
  // Returns the count or -errno.
  int64_t Read(size_t size, int flags = MSG_WAITALL) {
    std::vector<uint8_t> bytes(size);
    const int64_t count =
        Receive({socket_, fd_, flags}, {bytes.data(), size}, [&] {
          return sys::Call(SYS_recvfrom, fd_, bytes.data(), size, flags);
        });
    size_t wrong = 0;
    for (int64_t i = 0; i < count; ++i) wrong += bytes[i] != ByteAt(read_++);
    EXPECT_EQ(wrong, 0U) << "before position " << read_;
    return count;
  }
  void Shutdown() {
    const Hold hold(socket_, Reason::kShutdown, Socket::Need::kStopSending);
    shutdown(fd_, SHUT_WR);
  }

  void FinishHandBack(Nanos began) {
    smcsock::FinishHandBack(socket_, Socket::Need::kEndNow, Reason::kRequested,
                            began);
  }

  // Whether both directions are on rings of this kind.
  bool OnRings(bool mapped) {
    const SignalDeferral deferral;
    const Socket::Locked locked(socket_);
    const Lease* lease = socket_.lease();
    return lease != nullptr && lease->steady() &&
           lease->transport().ends_by_message() != mapped;
  }
  // True while a splice copies to the ring without the socket's lock.
  bool is_writing() const { return socket_.write_turn().taken(); }
  bool leased() const { return socket_.leased(); }
  uint64_t written() const { return written_; }
  uint64_t read() const { return read_; }
  uint64_t ring_sent() {
    return state::Get(socket_.record().sent.traffic.shm_bytes);
  }
  uint64_t ring_received() {
    return state::Get(socket_.record().received.traffic.shm_bytes);
  }

 private:
  Socket& socket_;
  int fd_;
  uint64_t written_ = 0;
  uint64_t read_ = 0;
};

uint64_t LinkFailureHandBacks() {
  return state::Get(
      state::header().hand_backs[static_cast<size_t>(Reason::kLinkFailed)]);
}

// The parameter says whether rings are mapped.
class TransferTest : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override {
    MutableSettingsForTest().map_rings = GetParam();
    MutableSettingsForTest().ring_size = 64 << 10;
  }
  void TearDown() override {
    for (const int fd : {tcp_.opener, tcp_.acceptor, tcp_.listener}) {
      descriptors::Close(fd, [] { return 0; });
    }
    EXPECT_EQ(state::Get(state::header().resets), 0U);
    // A group keeps its kind, so the next test needs a new progress thread.
    const process::Suspension suspension(process::Suspension::For::kNamespace);
  }

  static Socket* Opened(int fd) {
    Socket* socket = descriptors::OnSocket(fd);
    descriptors::OnConnected(*socket, Socket::Role::kOpener);
    return socket;
  }
  bool InTime() const { return Now() < deadline_ && !HasFailure(); }
  void Upgrade() {
    while (!a_.OnRings(GetParam()) || !b_.OnRings(GetParam())) {
      ASSERT_TRUE(InTime()) << "not upgraded";
      a_.Write(100);
      ASSERT_EQ(b_.Read(100), 100);
      b_.Write(100);
      ASSERT_EQ(a_.Read(100), 100);
      sys::SleepFor(100 * kMicrosecond);
    }
  }

  const Nanos deadline_ = Now() + kPatience;
  TestConnection tcp_{
      [](int fd) { sys::SetIntOption(fd, IPPROTO_TCP, TCP_NODELAY, 1); }};
  End a_{Opened(tcp_.opener), tcp_.opener};
  End b_{descriptors::OnAccept(tcp_.listener, tcp_.acceptor), tcp_.acceptor};
};

TEST_P(TransferTest, QueuePairInErrorHandsBackEveryByte) {
  // On a slow machine the unread rings may be handed back as stalled before the
  // link fails. Such a round must lose nothing either, but does not count.
  for (int rounds = 0; rounds < 3;) {
    ASSERT_NO_FATAL_FAILURE(Upgrade());
    ASSERT_TRUE(InTime());
    const uint64_t sent = a_.ring_sent() + b_.ring_sent();
    const uint64_t received = a_.ring_received() + b_.ring_received();
    const uint64_t hand_backs = LinkFailureHandBacks();
    a_.Write(9000);
    b_.Write(5000);
    ASSERT_EQ(b_.Read(1000), 1000);

    process::FailLinks();
    while ((a_.leased() || b_.leased()) && InTime())
      sys::SleepFor(kMillisecond);
    rounds += a_.ring_sent() + b_.ring_sent() == sent + 14000 &&
              a_.ring_received() + b_.ring_received() == received + 1000 &&
              LinkFailureHandBacks() == hand_backs + 2;
    a_.Write(500);
    ASSERT_EQ(b_.Read(8500), 8500);
    ASSERT_EQ(a_.Read(5000), 5000);
    EXPECT_EQ(b_.Read(1, MSG_DONTWAIT), -EAGAIN);
  }
}

TEST_P(TransferTest, StreamSurvivesFailingLinks) {
  ASSERT_NO_FATAL_FAILURE(Upgrade());
  std::atomic<bool> stop = false;
  std::thread writer([&] {
    for (size_t i = 0; !stop; ++i) a_.Write(1 + i * 997 % 20000);
    a_.Shutdown();
  });
  std::thread reader([&] {
    int64_t count = 0;
    while ((count = b_.Read(7000, 0)) > 0) {
    }
    EXPECT_EQ(count, 0);
  });
  for (int failures = 0; failures < 6 && InTime(); ++failures) {
    const uint64_t goal = b_.ring_received() + (256 << 10);
    while (b_.ring_received() < goal && InTime()) sys::SleepFor(kMillisecond);
    process::FailLinks();
  }
  EXPECT_TRUE(InTime()) << "the stream did not return to the rings";
  stop = true;
  writer.join();
  reader.join();
  EXPECT_EQ(b_.read(), a_.written());
}

// A pipe cannot take back what has been moved to a ring that ended meanwhile.
TEST_P(TransferTest, SpliceSurvivesAHandBackInTheMiddleOfItsCopy) {
  constexpr size_t kSize = 60'000;
  for (int round = 0; round < 8; ++round) {
    ASSERT_NO_FATAL_FAILURE(Upgrade());
    std::atomic<bool> done = false;
    std::thread writer([&] {
      a_.Splice(kSize);
      done = true;
    });
    while (!done && !a_.is_writing()) sys::Relax();
    a_.FinishHandBack(0);
    writer.join();
    a_.Write(kSize);
    ASSERT_EQ(b_.Read(kSize), kSize);
    ASSERT_FALSE(HasFailure());
    ASSERT_EQ(b_.Read(kSize), kSize);
  }
}

TEST_P(TransferTest, ShutdownComesAfterTheRingsBytes) {
  ASSERT_NO_FATAL_FAILURE(Upgrade());
  a_.Write(3000);
  a_.Shutdown();
  b_.Write(2000);
  EXPECT_EQ(b_.Read(4000), 3000);
  EXPECT_EQ(b_.Read(1), 0);
  EXPECT_EQ(a_.Read(2000), 2000);
}

// As when the lease that was asked long ago has ended, and this is the next.
TEST_P(TransferTest, FinishingAHandBackEndsALeaseThatWasNeverAsked) {
  ASSERT_NO_FATAL_FAILURE(Upgrade());
  a_.Write(3000);
  a_.FinishHandBack(Now() - kPatience);
  EXPECT_FALSE(a_.OnRings(GetParam()));
  EXPECT_EQ(b_.Read(3000), 3000);
}

INSTANTIATE_TEST_SUITE_P(, TransferTest, testing::Bool(), [](const auto& info) {
  return info.param ? "Mapped" : "Unmapped";
});

}  // namespace
}  // namespace smcsock
