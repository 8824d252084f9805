// Two network namespaces stand for two hosts, joined by a veth pair and by a
// VXLAN tunnel over it. IPsec itself is tested in the lab.

#include "smc/rendezvous/protection.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

#include "base/sys.h"

namespace smcsock {
namespace {

using enum Reason;

// Root of a user namespace, so that `ip` needs no real privilege. A process can
// enter one only before it has a second thread, which a sanitizer may start.
const bool kMayConfigure = [] {
  const std::string uid = std::to_string(geteuid());
  return unshare(CLONE_NEWUSER) == 0 && (std::ofstream("/proc/self/uid_map")
                                         << "0 " + uid + " 1" << std::flush);
}();

class Host {
 public:
  Host() {
    EXPECT_EQ(unshare(CLONE_NEWNET), 0);
    namespace_ = open("/proc/thread-self/ns/net", O_RDONLY);
  }
  ~Host() { close(namespace_); }

  void Enter() const { ASSERT_EQ(setns(namespace_, CLONE_NEWNET), 0); }
  void Run(const std::string& script) const {
    Enter();
    const std::string prologue = "set -e; PATH=$PATH:/usr/sbin:/sbin\n";
    ASSERT_EQ(std::system((prologue + script).c_str()), 0) << script;
  }
  std::string path() const {
    return "/proc/self/fd/" + std::to_string(namespace_);
  }

 private:
  int namespace_;
};

struct Family {
  const char* name;
  std::string ip;      // The command.
  std::string plain;   // The addresses on the veth pair, less the last digit.
  std::string tunnel;  // Those in the tunnel.
  std::string length;  // Of the prefix, and what else `ip address` needs.
  std::string listen;
};

class ProtectionTest : public testing::TestWithParam<Family> {
 protected:
  using Verdicts = std::pair<Reason, Reason>;  // The opener's, the acceptor's.

  static void SetUpTestSuite() {
    if (!kMayConfigure) GTEST_SKIP() << "cannot enter a user namespace";
  }
  void SetUp() override {
    client_.Run(
        "ip link add wire mtu 9000 type veth peer wire mtu 9000 netns " +
        server_.path());
    Configure(client_, "1", "2");
    Configure(server_, "2", "1");
  }
  void TearDown() override {
    for (const int fd : open_) close(fd);
  }

  static void Configure(const Host& host, const std::string& self,
                        const std::string& other) {
    const Family& family = GetParam();
    // Replies may take another way than requests.
    host.Run("echo 0 | tee /proc/sys/net/ipv4/conf/*/rp_filter >/dev/null");
    host.Run(
        "ip link set lo up; ip link set wire up\n"
        "ip address add 203.0.113." +
        self +
        "/24 dev wire\n"
        "ip link add inner type vxlan id 1 dstport 4789 remote 203.0.113." +
        other +
        "\n"
        "ip link set inner mtu 8000 up\n"
        "ip address add " +
        family.plain + self + family.length +
        " dev wire\n"
        "ip address add " +
        family.tunnel + self + family.length + " dev inner\n");
  }
  // Has the client send the TCP that `selector` matches into the tunnel.
  void RouteIntoTunnel(const std::string& selector) {
    const Family& family = GetParam();
    client_.Run(family.ip + " route add default table 7 via " + family.tunnel +
                "2\n" + family.ip + " rule add ipproto tcp " + selector +
                " table 7");
  }

  int Keep(int fd) { return open_.emplace_back(fd); }
  static addrinfo* Resolve(const std::string& address, int port) {
    const addrinfo hints{.ai_flags = AI_NUMERICHOST,
                         .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    EXPECT_EQ(getaddrinfo(address.c_str(), std::to_string(port).c_str(), &hints,
                          &found),
              0);
    return found;
  }

  // Connects from the client to `address` on `server`.
  void Connect(const Host& server, const std::string& address, int port,
               int mark = 0) {
    server.Enter();
    addrinfo* any = Resolve(GetParam().listen, port);
    const int listener = Keep(socket(any->ai_family, SOCK_STREAM, 0));
    EXPECT_EQ(bind(listener, any->ai_addr, any->ai_addrlen), 0);
    EXPECT_EQ(listen(listener, 1), 0);
    freeaddrinfo(any);
    client_.Enter();
    addrinfo* to = Resolve(address, port);
    opener_ = Keep(socket(to->ai_family, SOCK_STREAM, 0));
    EXPECT_EQ(sys::SetIntOption(opener_, SOL_SOCKET, SO_MARK, mark), 0);
    const int connected = connect(opener_, to->ai_addr, to->ai_addrlen);
    freeaddrinfo(to);
    ASSERT_EQ(connected, 0);
    acceptor_ = Keep(accept(listener, nullptr, nullptr));
  }
  static Reason Check(const Host& host, int fd, bool is_opener,
                      bool is_local = false) {
    host.Enter();
    return CheckProtection(SocketPath::Of(
        fd, FourTuple::Of(fd, is_opener).value(), is_opener, is_local));
  }
  Verdicts Check() {
    return {Check(client_, opener_, true), Check(server_, acceptor_, false)};
  }
  Verdicts Try(const std::string& prefix, int port = 7000, int mark = 0) {
    Connect(server_, prefix + "2", port, mark);
    return Check();
  }

  const std::string plain_ = GetParam().plain;
  const Host client_;
  const Host server_;
  std::vector<int> open_;
  int opener_ = -1;
  int acceptor_ = -1;
};

TEST_P(ProtectionTest, APlainConnectionHasNone) {
  EXPECT_EQ(Try(plain_), Verdicts(kNone, kNone));
  EXPECT_EQ(sys::GetIntOption(acceptor_, IPPROTO_IP, IP_PKTINFO), 0);
  // This makes the socket forget its route.
  ASSERT_EQ(sys::SetIntOption(opener_, SOL_SOCKET, SO_MARK, 1), 0);
  EXPECT_EQ(Check(), Verdicts(kNone, kNone));
}

TEST_P(ProtectionTest, NorHasLoopbackWhateverItsMtu) {
  int port = 7000;
  for (const std::string mtu : {"65536", "1500"}) {
    client_.Run("ip link set lo mtu " + mtu);
    Connect(client_, plain_ + "1", port++);
    EXPECT_EQ(Check(client_, opener_, true, /*is_local=*/true), kNone);
    EXPECT_EQ(Check(client_, acceptor_, false, /*is_local=*/true), kNone);
  }
}

TEST_P(ProtectionTest, TheTunnelsOwnAddresses) {
  EXPECT_EQ(Try(GetParam().tunnel), Verdicts(kTunnel, kTunnel));
}

TEST_P(ProtectionTest, ARuleForOneTcpPort) {
  RouteIntoTunnel("dport 7001");
  EXPECT_EQ(Try(plain_, 7000), Verdicts(kNone, kNone));
  EXPECT_EQ(Try(plain_, 7001), Verdicts(kTunnel, kTunnel));
}

TEST_P(ProtectionTest, ARuleForTheSocketsMark) {
  RouteIntoTunnel("fwmark 5");
  EXPECT_EQ(Try(plain_, 7000, /*mark=*/4), Verdicts(kNone, kNone));
  EXPECT_EQ(Try(plain_, 7001, /*mark=*/5), Verdicts(kTunnel, kTunnel));
}

TEST_P(ProtectionTest, OnlyTheAcceptorSeesAMarkThatAFirewallSets) {
  RouteIntoTunnel("fwmark 5");
  client_.Run(
      "nft 'table inet t { chain c { type route hook output priority 0;"
      " tcp dport 7000 meta mark set 5; }; }'");
  EXPECT_EQ(Try(plain_), Verdicts(kNone, kTunnel));
}

TEST_P(ProtectionTest, LessRoomThanTheInterfaceHasMayBeIpsec) {
  client_.Run("ip route add " + plain_ + "2 dev wire mtu 8966");
  EXPECT_EQ(Try(plain_), Verdicts(kIpsec, kNone));
}

TEST_P(ProtectionTest, ARouteThatAvoidsTheInterfaceOfTheAddress) {
  const std::string& other = GetParam().tunnel;
  client_.Run(
      "ip link add second type veth peer unused\n"
      "ip link set second up; ip link set unused up\n"
      "ip address add " +
      other + "9" + GetParam().length +
      " dev second\n"
      "ip route add " +
      plain_ + "2 dev wire src " + other + "9");
  server_.Run("ip route add " + other + "9 via " + plain_ + "1");
  EXPECT_EQ(Try(plain_), Verdicts(kOtherRoute, kNone));
}

INSTANTIATE_TEST_SUITE_P(
    , ProtectionTest,
    testing::Values(
        Family{"Ipv4", "ip", "192.0.2.", "198.51.100.", "/24", "0.0.0.0"},
        Family{"Mapped", "ip", "192.0.2.", "198.51.100.", "/24", "::"},
        Family{"Ipv6", "ip -6", "2001:db8:1::", "2001:db8:2::", "/64 nodad",
               "::"}),
    [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace smcsock
