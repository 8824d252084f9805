// A name in the abstract Unix namespace, which needs no file system.

#ifndef SMCSOCK_BASE_ABSTRACT_ADDRESS_H_
#define SMCSOCK_BASE_ABSTRACT_ADDRESS_H_

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <string_view>

#include "base/bytes.h"

namespace smcsock {

struct AbstractAddress {
  // `prefix`, then `key` in hexadecimal. Together they must fit.
  AbstractAddress(std::string_view prefix, Bytes key) {
    char* end = address.sun_path + 1;
    end += prefix.copy(end, prefix.size());
    for (const std::byte byte : key) {
      constexpr std::string_view kDigits = "0123456789abcdef";
      *end++ = kDigits[std::to_integer<size_t>(byte) / kDigits.size()];
      *end++ = kDigits[std::to_integer<size_t>(byte) % kDigits.size()];
    }
    size = offsetof(sockaddr_un, sun_path) + (end - address.sun_path);
  }

  sockaddr_un address{.sun_family = AF_UNIX};
  socklen_t size;
};

}  // namespace smcsock

#endif  // SMCSOCK_BASE_ABSTRACT_ADDRESS_H_
