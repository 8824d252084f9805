#include "smc/rendezvous/remote/mac.h"

#include <sodium/core.h>
#include <sodium/crypto_auth_hmacsha256.h>

#include <atomic>

#include "smc/rendezvous/remote/symbol.h"

namespace smcsock::remote {
namespace {

static_assert(sizeof(Tag) == crypto_auth_hmacsha256_BYTES);
static_assert(sizeof(key::Key) == crypto_auth_hmacsha256_KEYBYTES);

constinit decltype(crypto_auth_hmacsha256)* sign = nullptr;
constinit decltype(crypto_auth_hmacsha256_verify)* verify = nullptr;
constinit std::atomic<bool> loaded{false};

const unsigned char* Data(Bytes bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

}  // namespace

bool LoadMac() {
  if (loaded) return true;
  void* const library = dlopen("libsodium.so.23", RTLD_NOW | RTLD_LOCAL);
  decltype(sodium_init)* init = nullptr;
  loaded = library != nullptr && FindSymbol(library, "sodium_init", init) &&
           FindSymbol(library, "crypto_auth_hmacsha256", sign) &&
           FindSymbol(library, "crypto_auth_hmacsha256_verify", verify) &&
           init() >= 0;
  return loaded;
}

Tag Sign(const key::Key& key, Bytes message) {
  Tag tag{};
  sign(tag.data(), Data(message), message.size(), key.data());
  return tag;
}

bool Verify(const key::Key& key, Bytes message, const Tag& tag) {
  return verify(tag.data(), Data(message), message.size(), key.data()) == 0;
}

}  // namespace smcsock::remote
