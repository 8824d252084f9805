// A TCP socket as a source of events, for a lease that has no progress thread.

#ifndef SMCSOCK_SMC_SOCKET_TCP_EVENTS_H_
#define SMCSOCK_SMC_SOCKET_TCP_EVENTS_H_

#include <functional>

#include "smc/ring/event_source.h"

namespace smcsock {

// `on_event` is called, with no lock held, after each change on the socket.
// With no descriptor to spare, the source's own is -1.
EventSource TcpEvents(int fd, std::function<void()> on_event);

}  // namespace smcsock

#endif  // SMCSOCK_SMC_SOCKET_TCP_EVENTS_H_
