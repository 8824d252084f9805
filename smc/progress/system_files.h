// Reads what the kernel says about this process in /proc and /sys.

#ifndef SMCSOCK_SMC_PROGRESS_SYSTEM_FILES_H_
#define SMCSOCK_SMC_PROGRESS_SYSTEM_FILES_H_

#include <cstddef>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"

namespace smcsock::system_files {

// Null if the file cannot be read, and SIZE_MAX if it says "max" or -1. Fields
// are separated by spaces.
std::optional<size_t> ReadNumber(const std::string& path, int field = 0);

// Visits the folder of the process's cgroup for `controller`, and each one
// above it. Tests put their own files under `root`.
void ForEachCgroup(
    const std::string& root, const std::string& controller,
    absl::FunctionRef<void(const std::string& folder, int version)> visit);

// Visits the entries of `path` whose names are numbers. `folder` is a
// descriptor for `path`.
void ForEachNumber(
    const std::string& path,
    absl::FunctionRef<void(int folder, const char* name, int number)> visit);

}  // namespace smcsock::system_files

#endif  // SMCSOCK_SMC_PROGRESS_SYSTEM_FILES_H_
