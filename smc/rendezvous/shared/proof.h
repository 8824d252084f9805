// The three messages by which two processes prove that they know one SYN.
//
// The SYN has too few unknown bits for a MAC, which a stranger could search
// offline. So it is the password of an exchange in the manner of CPace, on
// ristretto255: whoever takes part learns only whether one guess was right.
//
// The exchange also shows that each end owns its Identity. That ties later
// connections to the link group that the two have already.

#ifndef SMCSOCK_SMC_RENDEZVOUS_SHARED_PROOF_H_
#define SMCSOCK_SMC_RENDEZVOUS_SHARED_PROOF_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/bytes.h"
#include "smc/protocol/four_tuple.h"
#include "smc/socket/syn/segment.h"

namespace smcsock::shared {

using Block = std::array<uint8_t, 32>;

// A process's key pair. Null if the kernel gives no random bytes.
struct Identity {
  static std::optional<Identity> Create();

  Block secret;
  Block point;
};

// An offer's file. It is part of the password, so a proof that is relayed to
// another socket fails.
struct FileId {
  uint64_t device = 0;
  uint64_t inode = 0;
};

// What a proof has shown.
struct Proven {
  // The same for every proof between two identities, and unknown to all others.
  uint64_t principal = 0;
  FourTuple name;  // The connection as the acceptor sees it.
};

using Greeting = std::array<std::byte, 3 + 2 * sizeof(Block)>;
using Answer = std::array<std::byte, 3 * sizeof(Block)>;
using Verdict = std::array<std::byte, sizeof(Block) + FourTuple::kWireSize>;

// Each object serves one exchange. Null means that the proof has failed.

class AcceptorProof {
 public:
  std::optional<Greeting> Greet(const Identity& self, const syn::Fields& syn,
                                FileId file);
  // On success, fills in `verdict`.
  std::optional<Proven> Check(const Identity& self, Bytes answer,
                              const FourTuple& tuple, Verdict& verdict) const;

 private:
  Block scalar_{};
  Greeting greeting_{};
};

class OpenerProof {
 public:
  // The label of `estimate` may be off by 7, and its timestamp by 127.
  std::optional<Answer> Reply(const Identity& self, syn::Fields estimate,
                              FileId file, Bytes greeting);
  std::optional<Proven> Check(Bytes verdict) const;

 private:
  std::optional<Block> expected_tag_;
  uint64_t principal_ = 0;
};

}  // namespace smcsock::shared

#endif  // SMCSOCK_SMC_RENDEZVOUS_SHARED_PROOF_H_
