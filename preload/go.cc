#include "preload/go.h"

#include <elf.h>
#include <link.h>
#include <sys/auxv.h>

#include <cerrno>

#include "base/symbol_table.h"
#include "smc/go/image.h"
#include "smc/go/loader.h"
#include "smc/go/serve.h"

namespace smcsock::preload {

void ServeIfGo() {
  const link_map& program = *_r_debug.r_map;
  const go::Image image(
      {reinterpret_cast<const Elf64_Phdr*>(getauxval(AT_PHDR)),
       getauxval(AT_PHNUM)},
      program.l_addr);
  // Another linker than Go's may leave no mark but what cgo exports.
  if (go::HasGoMark(image) ||
      SymbolTable(program).Find("_cgo_topofstack") != nullptr) {
    go::ServeDynamic(image, program_invocation_name, OwnObject().l_name);
  }
}

extern "C" bool smcsock_serve_go(const Elf64_Phdr* segments, size_t count,
                                 const char* path) {
  return go::ServeStatic(go::Image({segments, count}, /*base=*/0), path,
                         OwnObject().l_name);
}

}  // namespace smcsock::preload
