// A socket pair, with a test playing the network at one end.

#ifndef SMCSOCK_SMC_RENDEZVOUS_REMOTE_TEST_WIRE_H_
#define SMCSOCK_SMC_RENDEZVOUS_REMOTE_TEST_WIRE_H_

#include <sys/socket.h>

#include <array>
#include <cstdlib>
#include <string>
#include <string_view>
#include <utility>

#include "base/bytes.h"
#include "base/private_fd.h"
#include "smc/rendezvous/remote/control_socket.h"

namespace smcsock::remote {

inline Bytes AsBytes(std::string_view text) {
  return std::as_bytes(std::span(text));
}

inline std::string AsText(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

class TestWire {
 public:
  TestWire() {
    std::array<int, 2> pair{};
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, pair.data()) != 0) std::abort();
    ours_ = PrivateFd::Open([&] { return pair[0]; });
    theirs_ = PrivateFd::Open([&] { return pair[1]; });
  }

  // For the code under test.
  PrivateFd TakeSocket() { return std::move(theirs_); }

  void Write(std::string_view bytes) {
    size_t done = 0;
    (void)WriteRest(ours_.get(), AsBytes(bytes), done);
  }
  // What has arrived, up to 4 KiB.
  std::string Read() {
    std::array<std::byte, 4096> buffer{};
    size_t done = 0;
    (void)ReadRest(ours_.get(), buffer, done);
    return AsText(Bytes(buffer).first(done));
  }
  void HangUp() { ours_.Reset(); }

 private:
  PrivateFd ours_;
  PrivateFd theirs_;
};

}  // namespace smcsock::remote

#endif  // SMCSOCK_SMC_RENDEZVOUS_REMOTE_TEST_WIRE_H_
