// The API's calls that move bytes.

#include <span>

#include "smc/api/handles.h"

namespace smcsock::api {
namespace {

// Null, with errno set, unless it is a connection.
[[gnu::noinline]] Entry::Streams* FindStreams(smcsock_socket* handle) {
  Entry* entry = Find(handle);
  if (entry == nullptr) return nullptr;
  if (entry->streams) return &*entry->streams;
  errno = ENOTCONN;
  return nullptr;
}

template <typename Use>
ssize_t WithStreams(smcsock_socket* handle, bool valid_arguments, Use use) {
  Entry::Streams* streams = QuickFind(handle);
  if (streams == nullptr) [[unlikely]] {
    streams = FindStreams(handle);
    if (streams == nullptr) return -1;
  }
  return Finish<ssize_t>(valid_arguments ? use(*streams) : -EINVAL);
}

bool Valid(const iovec* vector, int count) {
  return count >= 0 && Buffers::Valid(vector, static_cast<size_t>(count));
}

Buffers Pieces(const iovec* vector, int count) {
  return Buffers(std::span(vector, count));
}

}  // namespace

extern "C" {

ssize_t smcsock_send(smcsock_socket* socket, const void* data, size_t size,
                     int timeout_ms) {
  return WithStreams(socket, Buffers::Valid(data, size), [&](auto& streams) {
    return streams.sender.Send(data, size, Timeout(timeout_ms));
  });
}

ssize_t smcsock_sendv(smcsock_socket* socket, const iovec* vector, int count,
                      int timeout_ms) {
  return WithStreams(socket, Valid(vector, count), [&](auto& streams) {
    return streams.sender.Send(Pieces(vector, count), Timeout(timeout_ms));
  });
}

// No room is an error, because a result of 0 means the end of the stream.
ssize_t smcsock_recv(smcsock_socket* socket, void* data, size_t size,
                     int timeout_ms) {
  const bool valid = size > 0 && Buffers::Valid(data, size);
  return WithStreams(socket, valid, [&](auto& streams) {
    return streams.receiver.Receive(data, size, Timeout(timeout_ms));
  });
}

ssize_t smcsock_recvv(smcsock_socket* socket, const iovec* vector, int count,
                      int timeout_ms) {
  const bool valid =
      Valid(vector, count) && Pieces(vector, count).remaining() > 0;
  return WithStreams(socket, valid, [&](auto& streams) {
    return streams.receiver.Receive(Pieces(vector, count), Timeout(timeout_ms));
  });
}

ssize_t smcsock_reserve(smcsock_socket* socket, void** data, size_t size,
                        int timeout_ms) {
  return WithStreams(socket, data != nullptr && size > 0, [&](auto& streams) {
    return streams.sender.Reserve(data, size, Timeout(timeout_ms));
  });
}

ssize_t smcsock_commit(smcsock_socket* socket, size_t size, int timeout_ms) {
  return WithStreams(socket, true, [&](auto& streams) {
    return streams.sender.Commit(size, Timeout(timeout_ms));
  });
}

ssize_t smcsock_view(smcsock_socket* socket, const void** data,
                     int timeout_ms) {
  return WithStreams(socket, data != nullptr, [&](auto& streams) {
    return streams.receiver.View(data, Timeout(timeout_ms));
  });
}

int smcsock_consume(smcsock_socket* socket, size_t size) {
  return static_cast<int>(WithStreams(socket, true, [&](auto& streams) {
    return streams.receiver.Consume(size);
  }));
}

}  // extern "C"
}  // namespace smcsock::api
