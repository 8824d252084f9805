#include "smc/rendezvous/remote/proxy_check.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/clock.h"
#include "base/sys.h"
#include "smc/socket/syn/record.h"
#include "smc/socket/syn/saved.h"

namespace smcsock::remote {
namespace {

// In tcpi_options, since Linux 6.7.
constexpr uint8_t kMicrosecondTimestamps = 64;
// A connection may wait for accept, and a proposal for a stopped process.
constexpr int64_t kSlack = 600 * kSecond / kMillisecond;
// For a connection that was accepted before exec.
constexpr int64_t kUnknownAge = 24 * 3600 * kSecond / kMillisecond;

}  // namespace

uint32_t CurrentTimestamp(const ConnectionEnd& end) {
  if (end.socket == nullptr) return 0;
  const syn::LockedRecord record(*end.socket);
  if (!record) return 0;
  const int fd = end.socket->fd();
  const uint8_t options =
      sys::GetOption<tcp_info>(fd, IPPROTO_TCP, TCP_INFO).tcpi_options;
  return (options & (TCPI_OPT_TIMESTAMPS | kMicrosecondTimestamps)) ==
                 TCPI_OPT_TIMESTAMPS
             ? sys::GetOption<uint32_t>(fd, IPPROTO_TCP, TCP_TIMESTAMP)
             : 0;
}

Reason CheckTimestamp(const ConnectionEnd& end, uint32_t openers) {
  if (end.socket == nullptr) return Reason::kNone;
  if (openers == 0) return Reason::kUnproven;
  const syn::LockedRecord record(*end.socket);
  if (!record) return Reason::kShutdown;
  syn::FetchSaved(*end.socket, *record);
  const syn::Record::Plain& plain = record->plain;
  // With no timestamp in the SYN, the opener has agreed on them with somebody
  // else.
  if (!plain.syn || plain.syn->timestamp == 0) return Reason::kUnproven;
  const bool known = plain.accepted_at != 0;
  const int64_t age =
      known ? (Now() - plain.accepted_at) / kMillisecond : kUnknownAge;
  // Two hosts' clocks may drift apart by a part in a thousand.
  const int64_t tolerance = known ? kSlack + age / 1000 : kUnknownAge + kSlack;
  const auto error = static_cast<int32_t>(openers - plain.syn->timestamp -
                                          static_cast<uint32_t>(age));
  return -tolerance <= error && error <= tolerance ? Reason::kNone
                                                   : Reason::kUnproven;
}

}  // namespace smcsock::remote
