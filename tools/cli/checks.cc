#include "tools/cli/checks.h"

#include <dlfcn.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/settings.h"
#include "tools/cli/environment.h"
#include "tools/cli/file.h"
#include "tools/cli/key_check.h"
#include "tools/cli/library.h"
#include "tools/cli/names.h"
#include "tools/cli/probe.h"
#include "tools/cli/shared_dir_checks.h"
#include "wr/verbs/inventory.h"

namespace smcsock::cli {
namespace {

using enum Finding::Verdict;

rlim_t Limit(int resource) {
  rlimit limit{};
  getrlimit(resource, &limit);
  return limit.rlim_cur;
}

// What only RDMA needs is no failure on a host that has none.
Finding::Verdict ForRdma(bool has_rdma) { return has_rdma ? kFail : kNote; }

Finding CheckSettings() {
  const Environment environment = ReadEnvironment();
  if (!environment.complaints.empty()) {
    return {"settings", kFail, absl::StrJoin(environment.complaints, ". "),
            "Correct or unset the variable."};
  }
  std::vector<std::string> given;
  for (const SettingValue& setting : environment.settings) {
    if (!setting.value) continue;
    given.push_back(absl::StrCat(setting.info.name, "=", *setting.value));
  }
  return {"settings", kOk,
          given.empty() ? "all defaults" : absl::StrJoin(given, " ")};
}

Finding CheckLibrary(const absl::StatusOr<std::string>& library) {
  if (library.ok()) return {"library", kOk, *library};
  return {"library", kFail, std::string(library.status().message()),
          "Install smcsock again. smcctl must stay in the prefix that it was "
          "installed in."};
}

Finding CheckConnection(const std::string& library) {
  const absl::Status status = RunProbe(library);
  if (status.ok()) {
    return {"connection", kOk,
            "two processes upgraded a loopback connection, and its bytes "
            "arrived intact"};
  }
  return {"connection", kFail, std::string(status.message()),
          "Look that reason up in troubleshooting.md. `SMCSOCK_LOG=debug "
          "smcctl doctor` shows each step."};
}

Finding CheckDescriptors() {
  constexpr rlim_t kEnough = 1024;
  const rlim_t limit = Limit(RLIMIT_NOFILE);
  const std::string detail = absl::StrCat("ulimit -n is ", limit);
  if (limit >= kEnough) return {"descriptors", kOk, detail};
  return {"descriptors", kNote,
          detail + ", and smcsock takes at most an eighth: few peers fit",
          "Raise `ulimit -n`, or LimitNOFILE= under systemd."};
}

// A ring's window must fit the send buffer, to be sent again over TCP.
Finding CheckSendBuffer() {
  const File tcp(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  int locks = 0;
  socklen_t size = sizeof locks;
  if (tcp &&
      getsockopt(tcp.fd(), SOL_SOCKET, SO_BUF_LOCK, &locks, &size) != 0) {
    return {"send_buffer", kNote,
            "the kernel lacks SO_BUF_LOCK, so rings stay small, and a "
            "hand-back can end a socket's automatic buffer sizing",
            "Use Linux 5.15 or later."};
  }
  constexpr uint64_t kEnough = uint64_t{1} << 20;
  uint64_t most = 0;
  if (!absl::SimpleAtoi(ReadFile("/proc/sys/net/core/wmem_max"), &most)) {
    return {"send_buffer", kNote, "net.core.wmem_max is hidden here",
            "For bulk streams, see that it is 1MiB or more on the host."};
  }
  const std::string detail = "net.core.wmem_max is " + SizeText(most);
  if (most >= kEnough) return {"send_buffer", kOk, detail};
  return {"send_buffer", kNote,
          detail + ", which can limit the bytes in flight on a ring",
          "For bulk streams: sudo sysctl net.core.wmem_max=4194304"};
}

Finding CheckDevices(const std::vector<wr::PortEntry>& ports) {
  if (const auto iwarp = wr::ListIwarpDevices();
      ports.empty() && !iwarp.empty()) {
    return {"rdma_devices", kNote,
            "only iWARP, which is not supported: " + absl::StrJoin(iwarp, ", "),
            "Switch the adapter to RoCE, if it has both modes."};
  }
  if (ports.empty()) {
    return {"rdma_devices", kNote,
            "none, so connections to other hosts stay on TCP",
            "Between hosts, each needs a RoCE or InfiniBand adapter."};
  }
  std::vector<std::string> active;
  for (const wr::PortEntry& port : ports) {
    if (port.state != "ACTIVE") continue;
    active.push_back(absl::StrCat(port.device, "/", port.port));
  }
  if (active.empty()) {
    return {"rdma_devices", kFail, "no port is active",
            "Bring up the interface that `smcctl devices` shows, and check "
            "its cable. InfiniBand also needs a subnet manager."};
  }
  std::error_code ignored;
  bool usable = false;
  for (const auto& node :
       std::filesystem::directory_iterator("/dev/infiniband", ignored)) {
    usable |= node.path().filename().string().starts_with("uverbs") &&
              access(node.path().c_str(), R_OK | W_OK) == 0;
  }
  if (!usable || access("/dev/infiniband/rdma_cm", R_OK | W_OK) != 0) {
    return {"rdma_devices", kFail,
            "cannot open /dev/infiniband/rdma_cm and uverbs*",
            "Install rdma-core, or `modprobe rdma_ucm`. A container needs "
            "--device /dev/infiniband."};
  }
  return {"rdma_devices", kOk, "active: " + absl::StrJoin(active, ", ")};
}

Finding CheckRdmaLibraries(bool has_rdma) {
  if (dlopen("libibverbs.so.1", RTLD_LAZY) != nullptr) {
    return {"rdma_libraries", kOk, "libibverbs loads"};
  }
  return {"rdma_libraries", ForRdma(has_rdma), "cannot load libibverbs.so.1",
          "sudo apt install libibverbs1 ibverbs-providers"};
}

Finding CheckLockedMemory(bool has_rdma) {
  constexpr rlim_t kEnough = rlim_t{1} << 20;
  const rlim_t limit = Limit(RLIMIT_MEMLOCK);
  const std::string detail =
      "ulimit -l is " +
      (limit == RLIM_INFINITY ? "unlimited" : SizeText(limit));
  if (limit >= kEnough) return {"locked_memory", kOk, detail};
  // Root is usually exempt.
  return {"locked_memory", ForRdma(has_rdma && geteuid() != 0),
          detail + ", too little for RDMA's rings",
          "Raise `ulimit -l` to 8192 or more: memlock in "
          "/etc/security/limits.conf, or LimitMEMLOCK= under systemd."};
}

}  // namespace

std::vector<Finding> RunChecks() {
  const absl::StatusOr<std::string> library = FindPreload();
  std::vector<Finding> findings = {CheckLibrary(library), CheckSettings()};
  if (library.ok()) findings.push_back(CheckConnection(*library));
  if (const std::string folder = settings().shared_dir.data();
      !folder.empty()) {
    findings.insert(findings.end(), {CheckSharedDir(folder), CheckSynProof()});
  }
  const std::vector<wr::PortEntry> ports = wr::ListRdmaPorts();
  const bool has_rdma = !ports.empty();
  findings.insert(findings.end(),
                  {CheckDescriptors(), CheckSendBuffer(), CheckDevices(ports),
                   CheckRdmaLibraries(has_rdma), CheckLockedMemory(has_rdma),
                   CheckKey(has_rdma)});
  return findings;
}

}  // namespace smcsock::cli
