// Serves metrics over HTTP.

#ifndef SMCSOCK_TOOLS_CLI_EXPORTER_H_
#define SMCSOCK_TOOLS_CLI_EXPORTER_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace smcsock::cli {

struct ListenAddress {
  std::string host;
  uint16_t port;
};
// Takes PORT, :PORT, HOST:PORT or [HOST]:PORT. The host defaults to loopback.
std::optional<ListenAddress> ParseListenAddress(const std::string& text);

// Answers each GET of /metrics with what `metrics` returns. Returns the exit
// status, at SIGTERM or SIGINT or if it cannot listen.
int ServeMetrics(const ListenAddress& address,
                 std::function<std::string()> metrics);

}  // namespace smcsock::cli

#endif  // SMCSOCK_TOOLS_CLI_EXPORTER_H_
