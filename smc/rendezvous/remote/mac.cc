#include "smc/rendezvous/remote/mac.h"

#include <sodium/core.h>
#include <sodium/crypto_auth_hmacsha256.h>

namespace smcsock::remote {
namespace {

static_assert(sizeof(Tag) == crypto_auth_hmacsha256_BYTES);
static_assert(sizeof(key::Key) == crypto_auth_hmacsha256_KEYBYTES);

const unsigned char* Data(Bytes bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

}  // namespace

bool LoadMac() { return sodium_init() >= 0; }

Tag Sign(const key::Key& key, Bytes message) {
  Tag tag{};
  crypto_auth_hmacsha256(tag.data(), Data(message), message.size(), key.data());
  return tag;
}

bool Verify(const key::Key& key, Bytes message, const Tag& tag) {
  return crypto_auth_hmacsha256_verify(tag.data(), Data(message),
                                       message.size(), key.data()) == 0;
}

}  // namespace smcsock::remote
