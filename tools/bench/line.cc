#include "tools/bench/line.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "base/clock.h"
#include "tools/bench/os.h"

namespace smcsock::bench {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Order, job, seconds, server, host, port)

namespace {

using Json = nlohmann::json;

// If this fails, so does the next receive.
void Send(int fd, const Json& value) {
  const std::string line =
      value.dump(-1, ' ', true, Json::error_handler_t::replace) + "\n";
  send(fd, line.data(), line.size(), MSG_NOSIGNAL);
}

template <typename T>
std::optional<T> Receive(int fd, double seconds) {
  constexpr size_t kLongest = 4096;
  const Nanos deadline = Now() + static_cast<Nanos>(seconds * kSecond);
  std::string line;
  while (!line.ends_with('\n') && line.size() < kLongest) {
    pollfd request = {.fd = fd, .events = POLLIN};
    const timespec left = ToTimespec(std::max<Nanos>(deadline - Now(), 0));
    if (Check(ppoll(&request, 1, &left, nullptr), "poll") == 0) {
      throw std::runtime_error("no answer came in time");
    }
    if (read(fd, &line.append(1, '\0').back(), 1) <= 0) return std::nullopt;
  }
  try {
    const Json value = Json::parse(line);
    if (!value.contains("error")) return value.get<T>();
    auto error = value["error"].get<std::string>();
    // Another host may have written it.
    std::ranges::replace_if(error, std::not_fn(absl::ascii_isprint), '?');
    throw std::runtime_error(error);
  } catch (const Json::exception&) {
    throw std::runtime_error("the other end is not smcctl bench");
  }
}

}  // namespace

void SendOrder(int fd, const Order& order) { Send(fd, order); }
void SendMetrics(int fd, const Metrics& metrics) { Send(fd, metrics); }
void SendError(int fd, const std::string& error) {
  Send(fd, {{"error", error}});
}

std::optional<Order> ReceiveOrder(int fd, double seconds) {
  return Receive<Order>(fd, seconds);
}

Metrics ReceiveMetrics(int fd, double seconds) {
  const std::optional<Metrics> metrics = Receive<Metrics>(fd, seconds);
  if (!metrics) throw std::runtime_error("a worker ended without a result");
  return *metrics;
}

}  // namespace smcsock::bench
