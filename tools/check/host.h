// What a check finds out about this host.

#ifndef SMCSOCK_TOOLS_CHECK_HOST_H_
#define SMCSOCK_TOOLS_CHECK_HOST_H_

#include <cstdint>
#include <optional>
#include <string>

#include "tools/check/report.h"
#include "tools/check/sockets.h"

namespace smcsock::check {

// All but the connection's addresses. It runs the checks of `smcctl doctor`,
// which leave the library in LD_PRELOAD, so call it once and first.
Host DescribeHost();

// Listens where a client's library would await its control connection.
std::optional<Socket> ListenAsForControl(const std::string& address);

// By all RDMA ports together, or -1 if one of them does not say.
int64_t RdmaPacketsReceived();

}  // namespace smcsock::check

#endif  // SMCSOCK_TOOLS_CHECK_HOST_H_
