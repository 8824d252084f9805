#include "base/log.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>

#include "base/sys.h"

namespace smcsock {

void PrintLine(const char* format, ...) {
  std::array<char, 512> line{};
  const int prefix =
      snprintf(line.data(), line.size(),
               "smcsock[%d]: ", static_cast<int>(sys::Call(SYS_getpid)));
  va_list arguments;
  va_start(arguments, format);
  const int text =
      vsnprintf(line.data() + prefix, line.size() - prefix, format, arguments);
  va_end(arguments);
  const size_t size =
      std::min<size_t>(prefix + std::max(text, 0), line.size() - 1);
  std::replace_if(
      line.begin(), line.begin() + size,
      [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  line[size] = '\n';
  sys::Call(SYS_write, STDERR_FILENO, line.data(), size + 1);
}

}  // namespace smcsock
