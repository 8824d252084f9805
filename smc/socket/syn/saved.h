// How an acceptor learns the SYN: its listener has the kernel save it. The
// application sees TCP_SAVE_SYN and TCP_SAVED_SYN as if we used neither.

#ifndef SMCSOCK_SMC_SOCKET_SYN_SAVED_H_
#define SMCSOCK_SMC_SOCKET_SYN_SAVED_H_

#include <sys/socket.h>

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "smc/socket/socket.h"
#include "smc/socket/syn/record.h"

namespace smcsock::syn {

void BeforeListen(Socket& listener);
// A listener that was inherited begins to save here.
void OnAccept(Socket& listener, Socket& accepted);

// Fills in the record's SYN, unless the kernel has none. The kernel gives it
// only once, so a short connection is never asked.
void FetchSaved(Socket& socket, Record& record);

bool IsSavingOption(int level, int name);
// setsockopt and getsockopt for those options. They return 0 or -errno.
int64_t SetSavingOption(Socket& socket, int name,
                        absl::FunctionRef<int64_t()> real);
int64_t GetSavingOption(Socket& socket, int name, void* value, socklen_t* size,
                        absl::FunctionRef<int64_t()> real);

}  // namespace smcsock::syn

#endif  // SMCSOCK_SMC_SOCKET_SYN_SAVED_H_
