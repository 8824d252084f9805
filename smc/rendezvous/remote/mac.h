// HMAC-SHA-256, by libsodium.

#ifndef SMCSOCK_SMC_RENDEZVOUS_REMOTE_MAC_H_
#define SMCSOCK_SMC_RENDEZVOUS_REMOTE_MAC_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/bytes.h"
#include "smc/key/key_file.h"

namespace smcsock::remote {

inline constexpr size_t kTagSize = 32;
using Tag = std::array<uint8_t, kTagSize>;

// Starts the library. It must have succeeded before the others are called.
[[nodiscard]] bool LoadMac();
Tag Sign(const key::Key& key, Bytes message);
// Compares in constant time.
[[nodiscard]] bool Verify(const key::Key& key, Bytes message, const Tag& tag);

}  // namespace smcsock::remote

#endif  // SMCSOCK_SMC_RENDEZVOUS_REMOTE_MAC_H_
