// The sockets that pass to another program, at both ends of an exec. See
// smc/tcp/heirs.h.

#ifndef SMCSOCK_SMC_PROCESS_INHERITANCE_H_
#define SMCSOCK_SMC_PROCESS_INHERITANCE_H_

#include <optional>

#include "smc/tcp/heirs.h"

namespace smcsock::inheritance {

// Hands back each socket that is not close-on-exec, and keeps it on TCP for the
// program at `path`. If that is null, it is for good. Returns the token, if one
// was left on any socket.
std::optional<heirs::Token> Bequeath(const char* path, bool spawned);
// The program has not started after all.
void Revoke(heirs::Token token);

// In a program that has just started.
void Accept();

}  // namespace smcsock::inheritance

#endif  // SMCSOCK_SMC_PROCESS_INHERITANCE_H_
