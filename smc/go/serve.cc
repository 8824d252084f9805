#include "smc/go/serve.h"

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstdio>
#include <vector>

#include "base/log.h"
#include "base/reason.h"
#include "base/settings.h"
#include "smc/go/audit.h"
#include "smc/go/dispatch.h"
#include "smc/go/own_file.h"
#include "smc/go/patch.h"
#include "smc/go/signals.h"
#include "smc/go/threads.h"
#include "smc/launch/elf_file.h"
#include "smc/launch/launch.h"
#include "smc/process/process.h"
#include "smc/wait/spinner.h"

namespace smcsock::go {
namespace {

Refusal AuditAndPatch(const Image& image, const char* preload) {
  Audit audit = AuditProgram(image);
  if (audit.refusal != Refusal::kNone) return audit.refusal;
  for (const Site& site : audit.sites) {
    SMCSOCK_LOG(kDebug, "Go makes a system call at %#" PRIx64,
                site.address - image.base());
  }
  std::erase_if(audit.sites, [](const Site& site) {
    return site.shape == Site::Shape::kConstant &&
           !Concerns(static_cast<int32_t>(site.number));
  });
  PrepareDispatch(preload);
  signals::Prepare(audit.text_address, audit.text_size);
  if (!threads::Prepare() || !Patch(image, audit.sites)) {
    return Refusal::kCannotPatch;
  }
  Spinner::has_scheduler = true;
  // Only then can a vfork child be told from its parent.
  process::Start();
  return Refusal::kNone;
}

void Report(const char* name, Refusal refusal) {
  std::array<char, 128> words{};
  snprintf(words.data(), words.size(), "%s (%s)", Describe(refusal),
           ReasonName(Reason::kGoRefused));
  launch::ReportFromLibrary(name, words.data());
}

}  // namespace

bool HasGoMark(const Image& image) {
  return launch::HasGoMark(
      image.segments(), [&image](const Elf64_Phdr& segment, uint64_t offset,
                                 std::span<std::byte> out) {
        const Code bytes =
            image.At(image.AddressOf(segment) + offset, out.size());
        std::ranges::copy(std::as_bytes(bytes), out.begin());
        return !bytes.empty();
      });
}

void ServeDynamic(const Image& image, const char* name, const char* preload) {
  if (!settings().go) {
    return launch::ReportFromLibrary(name,
                                     "is a Go program and SMCSOCK_GO is off");
  }
  // Without a variable of its own, Go's word at %fs:-8 would be a library's.
  const Elf64_Phdr* variables = launch::FindSegment(image.segments(), PT_TLS);
  const Refusal refusal =
      variables != nullptr && variables->p_memsz >= sizeof(void*)
          ? AuditAndPatch(image, preload)
          : Refusal::kNoThreadSlot;
  if (refusal == Refusal::kNone) return;
  Report(name, refusal);
  // Go may use a socket that its C code has opened.
  process::StopUpgrading(Reason::kGoRefused);
}

bool ServeStatic(const Image& image, const char* path, const char* preload) {
  own_file::Set(path);
  const Refusal refusal = AuditAndPatch(image, preload);
  if (refusal != Refusal::kNone) Report(path, refusal);
  return refusal == Refusal::kNone;
}

}  // namespace smcsock::go
