// Makes libc's own symbol table name our wrappers.
//
// A preload comes first only in the global scope. A library that is opened with
// RTLD_DEEPBIND, and dlsym on a handle, look in libc before it. Their bytes
// would go to TCP, past those in a ring.

#ifndef SMCSOCK_PRELOAD_LIBC_BINDINGS_H_
#define SMCSOCK_PRELOAD_LIBC_BINDINGS_H_

namespace smcsock::preload {

// Returns whether every later lookup in libc finds the wrappers. Only the first
// call does any work. It copies some pages of libc, so it waits for a need.
bool RedirectLibc();

}  // namespace smcsock::preload

#endif  // SMCSOCK_PRELOAD_LIBC_BINDINGS_H_
