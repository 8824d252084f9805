// The socket options, ioctls and fcntls that a lease is known to serve exactly
// as TCP does. Anything else hands back first.

#ifndef SMCSOCK_SMC_TCP_SERVED_H_
#define SMCSOCK_SMC_TCP_SERVED_H_

#include <cstdint>

namespace smcsock::served {

enum class Use : uint8_t {
  // It means nothing to a ring, or the lease obeys it.
  kServed,
  // The lease must end. The next upgrade takes the new value into account.
  kNewLease,
  // The same, but the kernel must have every byte first.
  kEveryByte,
  // The lease must end. If the call set something, there must be no other.
  kUnknown,
};

Use OfSetting(int level, int name);
Use OfGetting(int level, int name);
bool HasIoctl(uint32_t command);
bool HasFcntl(int command);

// Whether an option is in use that only the kernel can honour.
bool NeedsKernel(int fd);

}  // namespace smcsock::served

#endif  // SMCSOCK_SMC_TCP_SERVED_H_
