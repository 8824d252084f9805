// The contenders behind one compile-time interface:
//   void Send(Message message, size_t size);
//   Kind Receive(uint64_t sequence, size_t size);  // Verifies the bytes.
//   uint64_t KernelBytes() const;
// Each message costs one call at each end, unless it arrives in pieces.

#ifndef SMCSOCK_TOOLS_BENCH_CHANNEL_H_
#define SMCSOCK_TOOLS_BENCH_CHANNEL_H_

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <span>
#include <stdexcept>

#include "smc/api/smcsock.h"
#include "tools/bench/bare_ring.h"
#include "tools/bench/job.h"
#include "tools/bench/message.h"
#include "tools/bench/os.h"

namespace smcsock::bench {

// A function of the API. The preload exports them, so we need not link it.
#define SMCSOCK_BENCH_FIND(name) \
  reinterpret_cast<decltype(&::name)>(FindInPreload(#name))

inline void* FindInPreload(const char* name) {
  void* function = dlsym(RTLD_DEFAULT, name);
  if (function == nullptr) {
    throw std::runtime_error("the preload library is not loaded");
  }
  return function;
}

// The program's own buffer, for the contenders that copy.
inline std::span<std::byte> Scratch(size_t size) {
  alignas(4096) static thread_local std::array<std::byte, kLargeMessage> bytes;
  return {bytes.data(), size};
}

inline std::span<const std::byte> Compose(Message message, size_t size) {
  message.Fill(0, Scratch(size));
  return Scratch(size);
}

inline Kind Inspect(uint64_t sequence, std::span<const std::byte> bytes) {
  Verify(Message::Number(sequence, KindOf(bytes)), 0, bytes);
  return KindOf(bytes);
}

// Takes the result of a call that moves bytes.
inline size_t Moved(ssize_t result) {
  if (result > 0) [[likely]] {
    return result;
  }
  if (result == 0) throw std::runtime_error("the peer closed the connection");
  if (errno != EAGAIN) ThrowErrno("the connection failed");
  return 0;
}

class SocketChannel {
 public:
  explicit SocketChannel(Fd fd, Wait wait = Wait::kBlock)
      : fd_(std::move(fd)), epoll_timeout_(wait == Wait::kEpoll ? -1 : 0) {
    if (wait == Wait::kBlock) return;
    Check(fcntl(fd_.get(), F_SETFL, O_NONBLOCK), "fcntl");
    if (wait == Wait::kSpin) return;
    epoll_ = NewEpoll();
    WatchReadable(epoll_, fd_.get(), 0);
  }

  void Send(Message message, size_t size) {
    for (auto rest = Compose(message, size); !rest.empty();) {
      rest = rest.subspan(Moved(write(fd(), rest.data(), rest.size())));
    }
  }

  Kind Receive(uint64_t sequence, size_t size) {
    for (auto rest = Scratch(size); !rest.empty();) {
      epoll_event event;
      if (epoll_.get() >= 0 &&
          epoll_wait(epoll_.get(), &event, 1, epoll_timeout_) < 1) {
        continue;
      }
      rest = rest.subspan(Moved(read(fd(), rest.data(), rest.size())));
    }
    return Inspect(sequence, Scratch(size));
  }

  uint64_t KernelBytes() const { return bench::KernelBytes(fd()); }
  int fd() const { return fd_.get(); }

 private:
  Fd fd_;
  Fd epoll_;
  int epoll_timeout_;
};

class ZeroCopyChannel {
 public:
  explicit ZeroCopyChannel(Fd fd)
      : fd_(fd.release()), socket_(SMCSOCK_BENCH_FIND(smcsock_adopt)(fd_)) {
    if (socket_ == nullptr) ThrowErrno("smcsock_adopt");
  }
  ZeroCopyChannel(const ZeroCopyChannel&) = delete;
  ZeroCopyChannel& operator=(const ZeroCopyChannel&) = delete;
  ~ZeroCopyChannel() { close_(socket_); }

  void Send(Message message, size_t size) {
    for (size_t done = 0; done < size;) {
      void* space = nullptr;
      size_t piece =
          Moved(reserve_(socket_, &space, size - done, SMCSOCK_FOREVER));
      message.Fill(done, {static_cast<std::byte*>(space), piece});
      done += piece;
      while (piece > 0) {
        piece -= Moved(commit_(socket_, piece, SMCSOCK_FOREVER));
      }
    }
  }

  Kind Receive(uint64_t sequence, size_t size) {
    Kind kind{};
    for (size_t done = 0; done < size;) {
      const void* data = nullptr;
      const size_t ready = Moved(view_(socket_, &data, SMCSOCK_FOREVER));
      const std::span piece(static_cast<const std::byte*>(data),
                            std::min(ready, size - done));
      if (done == 0) kind = KindOf(piece);
      Verify(Message::Number(sequence, kind), done, piece);
      Check(consume_(socket_, piece.size()), "smcsock_consume");
      done += piece.size();
    }
    return kind;
  }

  uint64_t KernelBytes() const { return bench::KernelBytes(fd_); }

 private:
  decltype(&smcsock_reserve) reserve_ = SMCSOCK_BENCH_FIND(smcsock_reserve);
  decltype(&smcsock_commit) commit_ = SMCSOCK_BENCH_FIND(smcsock_commit);
  decltype(&smcsock_view) view_ = SMCSOCK_BENCH_FIND(smcsock_view);
  decltype(&smcsock_consume) consume_ = SMCSOCK_BENCH_FIND(smcsock_consume);
  decltype(&smcsock_close) close_ = SMCSOCK_BENCH_FIND(smcsock_close);
  int fd_;
  smcsock_socket* socket_;
};

template <typename Out, typename In>
class RingChannel {
 public:
  RingChannel(Out& out, In& in) : out_(out), in_(in) {}

  void Send(Message message, size_t size) {
    out_.Write(Compose(message, size));
  }
  Kind Receive(uint64_t sequence, size_t size) {
    in_.Read(Scratch(size));
    return Inspect(sequence, Scratch(size));
  }
  uint64_t KernelBytes() const { return 0; }

 private:
  Out& out_;
  In& in_;
};

// Zeroed, if `fd` is -1. It stays mapped for as long as the worker lives.
template <typename T>
T& MapShared(int fd = -1) {
  void* memory =
      mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE,
           MAP_SHARED | MAP_POPULATE | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
  if (memory == MAP_FAILED) ThrowErrno("mmap");
  return *static_cast<T*>(memory);
}

// Calls `use` with this end's channel. `open` makes the TCP connection.
template <bool kClient, typename Open, typename Use>
void WithChannel(const Job& job, Open open, Use use) {
  if (job.transport == Transport::kBareRing) {
    auto& rings = MapShared<BareRings>(kInheritedFd);
    const auto over = [&](auto& requests) {
      if constexpr (kClient) {
        use(RingChannel(requests, rings.replies));
      } else {
        use(RingChannel(rings.replies, requests));
      }
    };
    job.pattern == Pattern::kStream ? over(rings.stream) : over(rings.requests);
  } else if (job.transport == Transport::kZeroCopy) {
    use(ZeroCopyChannel(open()));
  } else {
    use(SocketChannel(job.UsesTcp() ? open() : Fd(kInheritedFd), job.wait));
  }
}

}  // namespace smcsock::bench

#endif  // SMCSOCK_TOOLS_BENCH_CHANNEL_H_
