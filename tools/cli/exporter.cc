#include "tools/cli/exporter.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <netinet/in.h>
#include <sys/random.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "tools/cli/terminal.h"

// libevent's archive calls this, which glibc has only from 2.36.
extern "C" void arc4random_buf(void* buffer, size_t size) noexcept {
  for (size_t done = 0; done < size;) {
    const ssize_t count =
        getrandom(static_cast<char*>(buffer) + done, size - done, 0);
    if (count < 0 && errno != EINTR) std::abort();
    done += std::max<ssize_t>(count, 0);
  }
}

namespace smcsock::cli {
namespace {

constexpr int kTimeoutSeconds = 30;
constexpr int kLargestHeaders = 16 << 10;

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

void Answer(evhttp_request* request, void* metrics) {
  const std::string text =
      (*static_cast<std::function<std::string()>*>(metrics))();
  evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
                    "text/plain; version=0.0.4; charset=utf-8");
  if (evhttp_request_get_command(request) == EVHTTP_REQ_GET) {
    evbuffer_add(evhttp_request_get_output_buffer(request), text.data(),
                 text.size());
  }
  evhttp_send_reply(request, HTTP_OK, "OK", nullptr);
}

Owned<event> StopAt(int signal, event_base* base) {
  const auto stop = [](evutil_socket_t, int16_t, void* loop) {
    event_base_loopbreak(static_cast<event_base*>(loop));
  };
  Owned<event> handler(evsignal_new(base, signal, stop, base), event_free);
  if (handler) event_add(handler.get(), nullptr);
  return handler;
}

uint16_t BoundPort(evhttp_bound_socket* listener) {
  sockaddr_in6 address{};  // The port has the same place in both families.
  socklen_t size = sizeof address;
  getsockname(evhttp_bound_socket_get_fd(listener),
              reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

}  // namespace

std::optional<ListenAddress> ParseListenAddress(const std::string& text) {
  const size_t colon = text.rfind(':');
  std::string host = colon == std::string::npos ? "" : text.substr(0, colon);
  const std::string digits = text.substr(colon + 1);
  uint32_t port = 0;
  if (!std::ranges::all_of(digits, absl::ascii_isdigit) ||
      !absl::SimpleAtoi(digits, &port) || port > UINT16_MAX) {
    return std::nullopt;
  }
  if (host.size() > 2 && host.front() == '[' && host.back() == ']') {
    host = host.substr(1, host.size() - 2);
  } else if (host.find_first_of(":[]") != std::string::npos) {
    return std::nullopt;
  }
  return ListenAddress{host.empty() ? "127.0.0.1" : host,
                       static_cast<uint16_t>(port)};
}

int ServeMetrics(const ListenAddress& address,
                 std::function<std::string()> metrics) {
  std::signal(SIGPIPE, SIG_IGN);
  // Its messages would quote what a client sent.
  event_set_log_callback([](int, const char*) {});
  const Owned<event_base> base(event_base_new(), event_base_free);
  const Owned<evhttp> server(base ? evhttp_new(base.get()) : nullptr,
                             evhttp_free);
  if (!server) return Fail("cannot start the HTTP server");
  evhttp_set_allowed_methods(server.get(), EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
  evhttp_set_timeout(server.get(), kTimeoutSeconds);
  evhttp_set_max_headers_size(server.get(), kLargestHeaders);
  evhttp_set_max_body_size(server.get(), 0);
  evhttp_set_cb(server.get(), "/metrics", Answer, &metrics);

  const std::string host = absl::StrContains(address.host, ":")
                               ? "[" + address.host + "]"
                               : address.host;
  errno = 0;
  evhttp_bound_socket* listener = evhttp_bind_socket_with_handle(
      server.get(), address.host.c_str(), address.port);
  if (listener == nullptr) {
    const bool from_bind =
        errno == EADDRINUSE || errno == EADDRNOTAVAIL || errno == EACCES;
    return Fail(
        absl::StrCat("cannot listen on ", host, ":", address.port, ": ",
                     from_bind ? std::strerror(errno) : "No such address"));
  }
  // Out of descriptors, accept would fail again at once.
  evconnlistener_set_error_cb(
      evhttp_bound_socket_get_listener(listener), [](evconnlistener*, void*) {
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
      });
  const Owned<event> on_term = StopAt(SIGTERM, base.get());
  const Owned<event> on_interrupt = StopAt(SIGINT, base.get());
  std::printf("Serving http://%s:%d/metrics\n", Printable(host).c_str(),
              BoundPort(listener));
  std::fflush(stdout);
  return event_base_dispatch(base.get()) < 0 ? Fail("the HTTP server failed")
                                             : 0;
}

}  // namespace smcsock::cli
