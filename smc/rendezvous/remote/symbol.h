// Functions of the libraries that are loaded on first need.

#ifndef SMCSOCK_SMC_RENDEZVOUS_REMOTE_SYMBOL_H_
#define SMCSOCK_SMC_RENDEZVOUS_REMOTE_SYMBOL_H_

#include <dlfcn.h>

namespace smcsock::remote {

template <typename Function>
[[nodiscard]] bool FindSymbol(void* library, const char* name, Function*& out) {
  out = reinterpret_cast<Function*>(dlsym(library, name));
  return out != nullptr;
}

}  // namespace smcsock::remote

#endif  // SMCSOCK_SMC_RENDEZVOUS_REMOTE_SYMBOL_H_
