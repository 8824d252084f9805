// What smcctl, the preload and the loader for static Go programs agree on.

#ifndef SMCSOCK_SMC_LAUNCH_NAMES_H_
#define SMCSOCK_SMC_LAUNCH_NAMES_H_

#include <string_view>

namespace smcsock::launch {

inline constexpr std::string_view kPreloadName = "libsmcsock-preload.so";
// It lies beside the preload.
inline constexpr std::string_view kLoaderName = "smcsock-go-loader";

// These are not settings, so they lack the settings' prefix.
// The program that the loader is to run: a descriptor's number, the
// FileIdentity that it has if it was inherited, and the path, with a space
// after each but the last. That program does not see it.
inline constexpr std::string_view kProgramVariable = "SMCCTL_GO_PROGRAM";
// The FileIdentity of the stderr of `smcctl run`, whose user is told of each
// program that stays on TCP.
inline constexpr std::string_view kRunVariable = "SMCCTL_RUN";

}  // namespace smcsock::launch

#endif  // SMCSOCK_SMC_LAUNCH_NAMES_H_
