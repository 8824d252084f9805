// Finds functions in the loaded objects without the loader's help.
//
// dlsym and dladdr take a lock that dlopen holds while constructors run, and
// dlsym frees the text that dlerror is about to give the program. A wrapper can
// be called at either moment, so it reads the symbol tables itself.

#ifndef SMCSOCK_PRELOAD_SYMBOLS_H_
#define SMCSOCK_PRELOAD_SYMBOLS_H_

#include <elf.h>
#include <link.h>

#include <cstdint>
#include <string_view>

namespace smcsock::preload {

// The default version of `name` in the first object after ours that has it,
// looking no further than libc. Null if there is none. Takes no lock.
void* FindNextFunction(std::string_view name);

// The same in any object after ours, however it was loaded. It takes a lock of
// the loader's, so it is not for socket calls.
void* FindInAnyLaterObject(std::string_view name);

const link_map* FindLibc();

// Where the object that holds some code comes in the global scope.
enum class Place : uint8_t { kBeforeUs, kBeforeLibc, kElsewhere };
Place PlaceOf(const void* address);

// Has FindNextFunction give `function` for this symbol of libc's, whatever the
// symbol says later. For one thread at a time. False if there is no room.
bool RememberLibcFunction(const Elf64_Sym& symbol, void* function);

// Whether the object that holds the code at `address` exports `name`. False if
// that object comes after libc.
bool SameObjectExports(const void* address, std::string_view name);

// Whether no other object has `name`. It takes a lock of the loader's.
bool OnlyWeExport(std::string_view name);

}  // namespace smcsock::preload

#endif  // SMCSOCK_PRELOAD_SYMBOLS_H_
