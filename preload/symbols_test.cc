#include "preload/symbols.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <gtest/gtest.h>

namespace smcsock::preload {
namespace {

TEST(Symbols, FindsWhatTheLoaderFinds) {
  // posix_spawn and lio_listio have old versions too, and the loader chooses
  // strlen for the processor.
  for (const char* name : {"write", "__poll_chk", "posix_spawn", "lio_listio",
                           "pthread_create", "strlen"}) {
    EXPECT_EQ(FindNextFunction(name), dlsym(RTLD_NEXT, name)) << name;
  }
  for (const char* name : {"", "writ", "writes"}) {
    EXPECT_EQ(FindNextFunction(name), nullptr) << name;
  }
}

TEST(Symbols, TellsWhichObjectHoldsAnAddress) {
  const auto* in_libc = reinterpret_cast<void*>(&gnu_get_libc_version);
  const auto* in_program = reinterpret_cast<void*>(&FindNextFunction);
  EXPECT_TRUE(SameObjectExports(in_libc, "malloc"));
  EXPECT_FALSE(SameObjectExports(in_libc, "uv_version"));
  EXPECT_FALSE(SameObjectExports(in_program, "dlsym")) << "it only imports it";
  EXPECT_FALSE(SameObjectExports(nullptr, "malloc"));
}

}  // namespace
}  // namespace smcsock::preload
