#include "smc/rendezvous/remote/handshake.h"

#include <sys/random.h>

#include <algorithm>
#include <utility>

#include "base/sys.h"
#include "smc/protocol/notice.h"
#include "smc/rendezvous/remote/control_socket.h"
#include "smc/rendezvous/remote/signed_channel.h"

namespace smcsock::remote {
namespace {

constexpr uint32_t kMagic = 0x534d434b;  // "SMCK"
constexpr size_t kOldestVersionAt = 4;
constexpr size_t kNewestVersionAt = 5;
constexpr size_t kRoleAt = 6;
constexpr size_t kNonceAt = 8;
constexpr int64_t kNonceSize = Handshake::kHelloSize - kNonceAt;

}  // namespace

Handshake::Handshake(PrivateFd socket, const key::Key& key, Role role,
                     const FourTuple& tuple)
    : socket_(std::move(socket)), key_(key), role_(role), tuple_(tuple) {
  PutField<4>(hello_, 0, kMagic);
  PutField<1>(hello_, kOldestVersionAt, kProtocolVersion);
  PutField<1>(hello_, kNewestVersionAt, kProtocolVersion);
  PutField<1>(hello_, kRoleAt, role);
  if (sys::Call(SYS_getrandom, &hello_[kNonceAt], kNonceSize, GRND_NONBLOCK) ==
      kNonceSize) {
    Write(hello_);
  } else {
    failure_ = Reason::kKernel;
  }
}

std::unique_ptr<linkgroup::ControlChannel> Handshake::Step() {
  if (received_ < kHelloSize) {
    if (!Await(kHelloSize)) return nullptr;
    failure_ = CheckHello();
    if (failure_ != Reason::kNone) return nullptr;
    const Tag proof = Sign(key_, Covered(Purpose::kProof, role_));
    Write(std::as_bytes(std::span(proof)));
  }
  if (!Await(input_.size())) return nullptr;
  if (!Verify(key_, Covered(Purpose::kProof, peer_role()),
              GetArray<kTagSize>(input_, kHelloSize))) {
    failure_ = Reason::kKeyMismatch;
    return nullptr;
  }
  return std::make_unique<SignedChannel>(
      std::move(socket_), Sign(key_, Covered(Purpose::kFrameKey, role_)),
      Sign(key_, Covered(Purpose::kFrameKey, peer_role())));
}

Role Handshake::peer_role() const {
  return role_ == Role::kOpener ? Role::kAcceptor : Role::kOpener;
}

Handshake::Transcript Handshake::Covered(Purpose purpose, Role sender) const {
  Bytes openers = hello_;
  Bytes acceptors = Bytes(input_).first(kHelloSize);
  if (role_ == Role::kAcceptor) std::swap(openers, acceptors);

  Transcript text{};
  PutField<1>(text, 0, purpose);
  PutField<1>(text, 1, sender);
  std::ranges::copy(openers, &text[2]);
  std::ranges::copy(acceptors, &text[2 + kHelloSize]);
  tuple_.Encode(MutableBytes(text).last(FourTuple::kWireSize));
  return text;
}

bool Handshake::Await(size_t size) {
  if (!socket_ || failure_ != Reason::kNone) return false;
  const IoResult result =
      ReadRest(fd(), MutableBytes(input_).first(size), received_);
  if (result == IoResult::kClosed) failure_ = Reason::kNoAnswer;
  return result == IoResult::kDone;
}

Reason Handshake::CheckHello() const {
  if (GetField<4>(input_, 0) != kMagic) return Reason::kPeerMisbehaved;
  if (GetField<1>(input_, kOldestVersionAt) > kProtocolVersion ||
      GetField<1>(input_, kNewestVersionAt) < kProtocolVersion) {
    return Reason::kPeerVersion;
  }
  return static_cast<Role>(GetField<1>(input_, kRoleAt)) == peer_role()
             ? Reason::kNone
             : Reason::kPeerMisbehaved;
}

// The smallest send buffer holds the whole handshake many times over.
void Handshake::Write(Bytes bytes) {
  size_t done = 0;
  if (WriteRest(fd(), bytes, done) != IoResult::kDone) {
    failure_ = Reason::kNoAnswer;
  }
}

}  // namespace smcsock::remote
