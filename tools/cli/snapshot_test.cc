// This process plays the library: it publishes a state file and looks at
// itself.

#include "tools/cli/snapshot.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "tools/cli/counters.h"
#include "tools/cli/file.h"
#include "tools/cli/names.h"
#include "tools/cli/rates.h"
#include "wr/types.h"

namespace smcsock::cli {
namespace {

using state::Kind;
using state::Mode;

class SnapshotTest : public testing::Test {
 protected:
  void SetUp() override {
    auto* generic = reinterpret_cast<sockaddr*>(&address_);
    socklen_t size = sizeof address_;
    ASSERT_EQ(bind(listener_.fd(), generic, size), 0);
    ASSERT_EQ(listen(listener_.fd(), 8), 0);
    ASSERT_EQ(getsockname(listener_.fd(), generic, &size), 0);
    Write(header_, 0);
    Resize(state::kHeaderSize + 8 * state::kBlockSize);
  }

  template <typename T>
  void Write(const T& value, size_t offset) {
    ASSERT_EQ(pwrite(state_.fd(), &value, sizeof value, offset),
              ssize_t{sizeof value});
  }
  template <typename T>
  void Publish(size_t block, const T& value) {
    Write(value, state::kHeaderSize + block * state::kBlockSize);
  }
  void Resize(size_t size) { ASSERT_EQ(ftruncate(state_.fd(), size), 0); }

  int Connect() {
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    EXPECT_EQ(
        connect(fd, reinterpret_cast<sockaddr*>(&address_), sizeof address_),
        0);
    return fd;
  }

  int port() const { return ntohs(address_.sin_port); }
  static Snapshot Look(std::vector<int> ports = {}) {
    return TakeSnapshot({.pids = {getpid()}, .ports = std::move(ports)});
  }
  static Process Self(std::vector<int> ports = {}) {
    return Look(std::move(ports)).processes.at(0);
  }

  static constexpr int kHigh = 200;
  state::Header header_{.magic = state::kMagic, .version = state::kVersion};
  File listener_{socket(AF_INET, SOCK_STREAM, 0)};
  File state_{
      fcntl(File(memfd_create(state::kMemfdName, 0)).fd(), F_DUPFD, kHigh)};
  sockaddr_in address_{.sin_family = AF_INET,
                       .sin_addr = {htonl(INADDR_LOOPBACK)}};
};

TEST_F(SnapshotTest, AGroupThatHasLostALinkShows) {
  Publish(
      0,
      state::Group{
          .kind = Kind::kGroup, .mode = Mode::kRdma, .most_links = 2, .id = 1});
  state::Link link{.kind = Kind::kLink,
                   .qp_state = static_cast<uint8_t>(wr::QpState::kRts),
                   .group_id = 1};
  Publish(1, link);
  EXPECT_EQ(Stats(Look().processes).degraded_link_groups, 1U);
  Publish(2, link);
  EXPECT_EQ(Stats(Look().processes).degraded_link_groups, 0U);
  link.qp_state = static_cast<uint8_t>(wr::QpState::kErr);
  Publish(2, link);
  EXPECT_EQ(Stats(Look().processes).degraded_link_groups, 1U);
}

// The three readings may catch the move at any of its steps, in order.
TEST(StateFileTest, ACountThatMovesIsCountedOnce) {
  constexpr uint64_t kMoving = state::Earlier::kMoving;
  std::vector<std::string> steps;
  for (const auto& [count, earlier] :
       std::vector<std::pair<uint64_t, uint64_t>>{
           {5, 100}, {5, 105 | kMoving}, {0, 105 | kMoving}, {0, 105}}) {
    const state::Header header{.magic = state::kMagic,
                               .version = state::kVersion};
    state::Connection block{.kind = Kind::kClosed};
    block.sent.traffic.shm_bytes = count;
    block.earlier.sent.shm_bytes = earlier;
    std::string& file =
        steps.emplace_back(state::kHeaderSize + state::kBlockSize, '\0');
    std::memcpy(file.data(), &header, sizeof header);
    std::memcpy(&file[state::kHeaderSize], &block, sizeof block);
  }
  for (size_t a = 0; a < steps.size(); ++a) {
    for (size_t b = a; b < steps.size(); ++b) {
      for (size_t c = b; c < steps.size(); ++c) {
        EXPECT_EQ(ParseState({steps[a], steps[b], steps[c]})
                      .value_or(ProcessState{})
                      .totals.sent.shm_bytes,
                  105U)
            << a << b << c;
      }
    }
  }
}

TEST_F(SnapshotTest, TakesAddressesFromTheDescriptor) {
  const File client(Connect());
  Publish(
      0, state::Connection{
             .kind = Kind::kConnection, .mode = Mode::kShm, .fd = client.fd()});
  const Process self = Self();
  ASSERT_EQ(self.connections.size(), 1U);
  EXPECT_EQ(self.connections[0].state.mode, Mode::kShm);
  EXPECT_EQ(EndpointText(self.connections[0].socket.peer),
            "127.0.0.1:" + std::to_string(port()));
  EXPECT_EQ(Self({port()}).connections.size(), 1U);
  EXPECT_TRUE(Self({1}).connections.empty());
}

TEST_F(SnapshotTest, DropsStaleBlocksButKeepsTheirBytes) {
  header_.sent.shm_bytes = 100;
  Write(header_, 0);
  size_t block = 0;
  for (const int fd : {-1, STDOUT_FILENO, listener_.fd(), kHigh - 1}) {
    Publish(block++, state::Connection{.kind = Kind::kConnection,
                                       .fd = fd,
                                       .sent = {{.shm_bytes = 1}}});
  }
  EXPECT_TRUE(Self().connections.empty());
  EXPECT_EQ(Self().totals.sent.shm_bytes, 104U);
}

TEST_F(SnapshotTest, ListsAnUnknownSocketOnceButNotTheLibrarysOwn) {
  const File client(Connect());
  const File alias(dup(client.fd()));
  const File control(fcntl(File(Connect()).fd(), F_DUPFD, kHigh));
  const Process self = Self();
  ASSERT_EQ(self.connections.size(), 1U);
  EXPECT_EQ(self.connections[0].state.fd, client.fd());
  EXPECT_EQ(Stats({&self, 1}).on_tcp.at("unseen").count, 1U);
}

TEST_F(SnapshotTest, GathersLinksUnderTheirGroup) {
  Publish(0, state::Link{.kind = Kind::kLink, .number = 2, .group_id = 7});
  Publish(1, state::Group{.kind = Kind::kGroup, .mode = Mode::kRdma, .id = 7});
  Publish(2, state::Link{.kind = Kind::kLink, .number = 1, .group_id = 7});
  Publish(3, state::Link{.kind = Kind::kLink, .group_id = 8, .posts = 5});
  const Process self = Self();
  ASSERT_EQ(self.groups.size(), 1U);
  ASSERT_EQ(self.groups[0].links.size(), 2U);
  EXPECT_EQ(self.groups[0].links[0].number, 1);
  EXPECT_EQ(self.totals.posts, 5U);
}

TEST_F(SnapshotTest, ReportsAnotherVersion) {
  ++header_.version;
  Write(header_, 0);
  EXPECT_TRUE(Look().processes.empty());
  EXPECT_EQ(Look().incompatible, std::vector{getpid()});
}

TEST_F(SnapshotTest, RefusesATruncatedOrHugeFile) {
  for (const size_t size : {size_t{100}, size_t{1} << 40}) {
    Resize(size);
    EXPECT_EQ(Look().incompatible, std::vector{getpid()}) << size;
  }
}

TEST_F(SnapshotTest, PassesOverAFileThatIsNotSetUpYet) {
  Resize(0);
  EXPECT_TRUE(Look().processes.empty());
  EXPECT_TRUE(Omissions(Look()).empty());
}

TEST_F(SnapshotTest, RatesFollowTheSerialNotTheDescriptor) {
  const File client(Connect());
  const auto after = [&](uint64_t serial, uint64_t bytes) {
    Publish(0, state::Connection{.kind = Kind::kConnection,
                                 .fd = client.fd(),
                                 .serial = serial,
                                 .sent = {{.tcp_bytes = bytes}}});
    return Look();
  };
  const Snapshot first = after(1, 1000);
  EXPECT_EQ(Rates(first, after(1, 5000), 2).at(0).sent, 2000U);
  EXPECT_EQ(Rates(first, after(2, 600), 2).at(0).sent, 300U);
  EXPECT_EQ(Rates(first, after(1, 600), 2).at(0).sent, 0U);
}

}  // namespace
}  // namespace smcsock::cli
