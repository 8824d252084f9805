// What the preload exports for the loader of static Go programs.

#ifndef SMCSOCK_SMC_GO_LOADER_H_
#define SMCSOCK_SMC_GO_LOADER_H_

#include <elf.h>

#include <cstddef>

// Audits and patches the program that is mapped from the absolute `path`. If it
// returns false it has said why, and the loader must exec the program.
extern "C" [[gnu::weak]] bool smcsock_serve_go(const Elf64_Phdr* segments,
                                               size_t count, const char* path);

#endif  // SMCSOCK_SMC_GO_LOADER_H_
