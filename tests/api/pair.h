// Two ends of a loopback connection, for tests of the public API.

#ifndef SMCSOCK_TESTS_API_PAIR_H_
#define SMCSOCK_TESTS_API_PAIR_H_

#include <gtest/gtest.h>
#include <netinet/in.h>

#include <chrono>
#include <future>
#include <smcsock.hpp>
#include <string>
#include <string_view>
#include <thread>

namespace smcsock::test {

// Generous, because it only ends a test that has already failed.
inline constexpr int kPatience = 30'000;

#define EXPECT_FAILS(call, error)         \
  do {                                    \
    const auto result = (call);           \
    const int found = errno;              \
    EXPECT_TRUE(Failed(result)) << #call; \
    EXPECT_EQ(found, error) << #call;     \
  } while (false)

inline bool Failed(ssize_t result) { return result == -1; }
inline bool Failed(const void* result) { return result == nullptr; }

template <typename Condition>
bool Eventually(Condition condition) {
  for (int i = 0; i < kPatience && !condition(); ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return condition();
}

// Bytes that show any gap, repeat or swap.
inline std::string Pattern(size_t size) {
  std::string text;
  // Its period, 108,890, is no multiple of a ring's size.
  for (int i = 0; i < 20'000; ++i) text += std::to_string(i) + ",";
  while (text.size() < size) text += text;
  return text.substr(0, size);
}

inline std::string Text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline void Say(Socket& socket, std::string_view text) {
  EXPECT_EQ(smcsock_send(socket.get(), text.data(), text.size(), kPatience),
            text.size());
}

// Shorter if the stream ends or fails first.
inline std::string Hear(Socket& socket, size_t size) {
  std::string text(size, '\0');
  size_t done = 0;
  while (done < size) {
    const ssize_t count =
        smcsock_recv(socket.get(), &text[done], size - done, kPatience);
    if (count <= 0) break;
    done += count;
  }
  return text.substr(0, done);
}

// The same through libc.
inline std::string Hear(int fd, size_t size) {
  std::string text(size, '\0');
  text.resize(std::max<ssize_t>(recv(fd, text.data(), size, MSG_WAITALL), 0));
  return text;
}

struct Listener {
  explicit Listener(int backlog = SOMAXCONN)
      : socket(*Socket::Listen(address(), kLength, backlog)) {
    socklen_t length = kLength;
    EXPECT_EQ(getsockname(socket.fd(), address(), &length), 0);
  }
  sockaddr* address() { return reinterpret_cast<sockaddr*>(&ip); }

  static constexpr socklen_t kLength = sizeof(sockaddr_in);
  sockaddr_in ip = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  Socket socket;
};

struct Pair {
  Pair() {
    Listener listener;
    near = *Socket::Connect(listener.address(), Listener::kLength, kPatience);
    far = *listener.socket.Accept(kPatience);
  }

  void Upgrade() {
    auto other = std::async([this] { return far.WaitUpgrade(kPatience); });
    ASSERT_FALSE(near.WaitUpgrade(kPatience)) << near.Info()->reason;
    ASSERT_FALSE(other.get()) << far.Info()->reason;
    ASSERT_EQ(near.Info()->mode, SMCSOCK_MODE_SHM);
  }

  Socket near;
  Socket far;
};

// Runs a test on a connection that has just opened, and on an upgraded one.
class BothModes : public testing::TestWithParam<bool>, public Pair {
 protected:
  void SetUp() override {
    if (upgraded()) Upgrade();
  }
  static bool upgraded() { return GetParam(); }
};

#define INSTANTIATE_BOTH_MODES(suite)                                       \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Bool(), [](const auto& info) { \
    return info.param ? "Ring" : "Tcp";                                     \
  })

}  // namespace smcsock::test

#endif  // SMCSOCK_TESTS_API_PAIR_H_
