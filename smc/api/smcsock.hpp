// Owners for the handles of smcsock.h, which documents each call. Needs C++20.
// Nothing here throws or allocates.

#ifndef SMCSOCK_HPP_
#define SMCSOCK_HPP_

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <system_error>
#include <utility>

#include "smcsock.h"

// The inline namespace keeps these names apart from the library's own when
// both are linked statically.
namespace smcsock {
inline namespace v0 {

inline constexpr int kForever = SMCSOCK_FOREVER;

// A value, or the error that prevented it. After an error the value is empty.
template <typename T>
class [[nodiscard]] Expected {
 public:
  // Takes the error from errno unless `ok`.
  Expected(bool ok, T value)
      : error_(ok ? 0 : errno), value_(ok ? std::move(value) : T()) {}

  explicit operator bool() const { return error_ == 0; }
  std::error_code error() const { return {error_, std::generic_category()}; }
  T& operator*() & { return value_; }
  const T& operator*() const& { return value_; }
  T operator*() && { return std::move(value_); }
  T* operator->() { return &value_; }
  const T* operator->() const { return &value_; }

 private:
  int error_;
  T value_;
};

namespace internal {

inline std::error_code Status(int result) {
  return {result < 0 ? errno : 0, std::generic_category()};
}
inline Expected<size_t> Count(ssize_t result) {
  return {result >= 0, static_cast<size_t>(result)};
}
template <typename T>
Expected<std::span<T>> Span(T* data, ssize_t result) {
  return {result >= 0, {data, result > 0 ? static_cast<size_t>(result) : 0}};
}

struct Closer {
  void operator()(smcsock_socket* handle) const { smcsock_close(handle); }
  void operator()(smcsock_poller* handle) const {
    smcsock_poller_close(handle);
  }
};

}  // namespace internal

class Socket {
 public:
  Socket() = default;
  explicit Socket(smcsock_socket* handle) : handle_(handle) {}

  static Expected<Socket> Listen(const sockaddr* address, socklen_t length,
                                 int backlog = SOMAXCONN) {
    return Own(smcsock_listen(address, length, backlog));
  }
  static Expected<Socket> Connect(const sockaddr* address, socklen_t length,
                                  int timeout_ms = kForever) {
    return Own(smcsock_connect(address, length, timeout_ms));
  }
  static Expected<Socket> Adopt(int fd) { return Own(smcsock_adopt(fd)); }
  Expected<Socket> Accept(int timeout_ms = kForever) {
    return Own(smcsock_accept(get(), timeout_ms));
  }

  Expected<size_t> Send(std::span<const std::byte> data,
                        int timeout_ms = kForever) {
    return internal::Count(
        smcsock_send(get(), data.data(), data.size(), timeout_ms));
  }
  Expected<size_t> Send(std::span<const iovec> vector,
                        int timeout_ms = kForever) {
    return internal::Count(smcsock_sendv(
        get(), vector.data(), static_cast<int>(vector.size()), timeout_ms));
  }
  Expected<size_t> Receive(std::span<std::byte> data,
                           int timeout_ms = kForever) {
    return internal::Count(
        smcsock_recv(get(), data.data(), data.size(), timeout_ms));
  }
  Expected<size_t> Receive(std::span<const iovec> vector,
                           int timeout_ms = kForever) {
    return internal::Count(smcsock_recvv(
        get(), vector.data(), static_cast<int>(vector.size()), timeout_ms));
  }

  Expected<std::span<std::byte>> Reserve(size_t size,
                                         int timeout_ms = kForever) {
    void* data = nullptr;
    const ssize_t result = smcsock_reserve(get(), &data, size, timeout_ms);
    return internal::Span(static_cast<std::byte*>(data), result);
  }
  Expected<size_t> Commit(size_t size, int timeout_ms = kForever) {
    return internal::Count(smcsock_commit(get(), size, timeout_ms));
  }
  // Empty at the end of the stream.
  Expected<std::span<const std::byte>> View(int timeout_ms = kForever) {
    const void* data = nullptr;
    const ssize_t result = smcsock_view(get(), &data, timeout_ms);
    return internal::Span(static_cast<const std::byte*>(data), result);
  }
  [[nodiscard]] std::error_code Consume(size_t size) {
    return internal::Status(smcsock_consume(get(), size));
  }

  [[nodiscard]] std::error_code WaitUpgrade(int timeout_ms) {
    return internal::Status(smcsock_wait_upgrade(get(), timeout_ms));
  }
  Expected<smcsock_info> Info() const {
    smcsock_info info{};
    const bool ok = smcsock_get_info(get(), &info, sizeof(info)) == 0;
    return {ok, info};
  }

  [[nodiscard]] std::error_code Shutdown(int how) {
    return internal::Status(smcsock_shutdown(get(), how));
  }
  std::error_code Close() {
    return internal::Status(smcsock_close(handle_.release()));
  }
  // The caller owns the descriptor, and this object is left empty.
  Expected<int> Release() {
    const int fd = smcsock_release(get());
    if (fd >= 0) static_cast<void>(handle_.release());
    return {fd >= 0, fd};
  }

  int fd() const { return smcsock_fd(get()); }
  smcsock_socket* get() const { return handle_.get(); }

 private:
  static Expected<Socket> Own(smcsock_socket* handle) {
    return {handle != nullptr, Socket(handle)};
  }

  std::unique_ptr<smcsock_socket, internal::Closer> handle_;
};

class Poller {
 public:
  Poller() = default;
  explicit Poller(smcsock_poller* handle) : handle_(handle) {}

  static Expected<Poller> Create() {
    smcsock_poller* handle = smcsock_poller_create();
    return {handle != nullptr, Poller(handle)};
  }

  [[nodiscard]] std::error_code Watch(const Socket& socket, uint32_t events,
                                      uint64_t tag) {
    return internal::Status(
        smcsock_poller_watch(get(), socket.get(), events, tag));
  }
  [[nodiscard]] std::error_code Watch(int fd, uint32_t events, uint64_t tag) {
    return internal::Status(smcsock_poller_watch_fd(get(), fd, events, tag));
  }
  // Returns the part of `events` that was filled.
  Expected<std::span<smcsock_event>> Wait(std::span<smcsock_event> events,
                                          int timeout_ms = kForever) {
    return internal::Span(
        events.data(),
        smcsock_poller_wait(get(), events.data(),
                            static_cast<int>(events.size()), timeout_ms));
  }

  int fd() const { return smcsock_poller_fd(get()); }
  smcsock_poller* get() const { return handle_.get(); }

 private:
  std::unique_ptr<smcsock_poller, internal::Closer> handle_;
};

}  // namespace v0
}  // namespace smcsock

#endif  // SMCSOCK_HPP_
