// The process's key, kept in step with the key file.

#ifndef SMCSOCK_SMC_RENDEZVOUS_REMOTE_KEY_CACHE_H_
#define SMCSOCK_SMC_RENDEZVOUS_REMOTE_KEY_CACHE_H_

#include <array>
#include <cstdint>

#include "base/reason.h"
#include "smc/key/key_file.h"

namespace smcsock::remote {

class KeyCache {
 public:
  // Reads the file again if it has changed. Returns whether it had.
  bool Refresh();
  // Keeps a good key for good, since the file may soon be out of reach.
  void Freeze() { frozen_ = reason_ == Reason::kNone; }

  bool frozen() const { return frozen_; }
  // kNone if key() can be used.
  Reason reason() const { return reason_; }
  const key::Key& key() const { return key_; }

 private:
  using Stamp = std::array<int64_t, 6>;

  Stamp stamp_{};
  Reason reason_ = Reason::kNoKey;
  key::Key key_{};
  bool frozen_ = false;
};

}  // namespace smcsock::remote

#endif  // SMCSOCK_SMC_RENDEZVOUS_REMOTE_KEY_CACHE_H_
