#ifndef SMCSOCK_BASE_VERSION_H_
#define SMCSOCK_BASE_VERSION_H_

namespace smcsock {

inline constexpr const char* kVersion = "0.2.0";

}  // namespace smcsock

#endif  // SMCSOCK_BASE_VERSION_H_
