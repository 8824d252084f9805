// Whatever the other end says of its host is refused, or judged without harm.

#include <arpa/inet.h>

#include <cstddef>
#include <cstdint>

#include "tools/check/diagnosis.h"
#include "tools/check/messages.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace smcsock::check;  // NOLINT(google-build-using-namespace)
  constexpr size_t kFitsTheSocket = 1 << 16;
  if (size > kFitsTheSocket) return 0;
  const auto [ours, theirs] = Socket::Pair();
  const uint32_t length = htonl(size);
  theirs.Write("SMC1", 4);
  theirs.Write(&length, sizeof length);
  theirs.Write(data, size);
  try {
    Report report;
    report.client.host = report.server.host = Receive<Host>(ours);
    Diagnose(report);
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
