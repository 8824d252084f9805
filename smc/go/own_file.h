// Under the loader, /proc/self/exe is the loader. This gives the program its
// own file wherever it names that link.

#ifndef SMCSOCK_SMC_GO_OWN_FILE_H_
#define SMCSOCK_SMC_GO_OWN_FILE_H_

#include <cstdint>
#include <optional>

#include "smc/syscalls/table.h"

namespace smcsock::go::own_file {

// `path` is absolute, and lasts as long as the process.
void Set(const char* path);

// The program's file if `path` is the link, and otherwise `path`.
const char* Resolve(const char* path);

// Whether Serve may have an answer to this system call.
bool Concerns(int64_t number);
// Null unless the call reads or follows the link.
std::optional<int64_t> Serve(int64_t number, syscalls::Arguments arguments);

}  // namespace smcsock::go::own_file

#endif  // SMCSOCK_SMC_GO_OWN_FILE_H_
