#include "smc/lease/tail.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <utility>

#include "base/sys.h"

namespace smcsock {
namespace {

using linkgroup::kRingHeaderSize;

std::optional<Tail> Map(const PrivateFd& file, size_t size) {
  const Mapping pages = Mapping::Untrusted(file.get(), size);
  if (!pages) return std::nullopt;
  Tail tail{.memory = Mapping::Inheritable(pages.data(), size),
            .first_size = size - kRingHeaderSize,
            .is_copy = true};
  return tail.memory ? std::optional(std::move(tail)) : std::nullopt;
}

}  // namespace

std::optional<Tail> Tail::CopyOf(const RingView& ring, PrivateFd& file) {
  const size_t size = kRingHeaderSize + ring.capacity;
  file = SealedMemfd("smcsock-tail", size);
  std::optional<Tail> tail = file ? Map(file, size) : std::nullopt;
  if (!tail) return std::nullopt;

  RingHeader& live = *ring.header;
  const uint64_t position = live.position();
  const uint64_t from =
      live.resend_from.StoreIfUnset(position).value_or(position);
  const uint64_t produced = live.produced;
  const RingView copy = tail->ring();
  RingHeader& header = *copy.header;
  if (const auto start = live.start.Load()) header.start.Store(*start);
  if (live.resent.Load()) header.resent.Store(1);
  header.cut.Store(
      live.cut.StoreIfUnset(RingHeader::kNoCut).value_or(RingHeader::kNoCut));
  header.resend_from.Store(from);
  header.end.Store(produced);
  header.produced = produced;
  header.consumed = position;
  header.tcp_read = live.tcp_read.load();
  header.outcome = live.outcome.load();

  const RingView source = ring.Latest();
  const size_t unread = std::min<uint64_t>(produced - position, source.size);
  for (size_t done = 0; done < unread;) {
    const MutableBytes space = copy.Span(position + done, unread - done);
    const Bytes piece = source.Span(position + done, space.size());
    std::memcpy(space.data(), piece.data(), piece.size());
    done += piece.size();
  }
  return tail;
}

void Tail::FreePagesIfSpent() const {
  const RingView view = ring();
  const RingHeader& header = *view.header;
  // A mapped writer re-sends from these very pages.
  if (header.finished() && header.position() >= header.produced &&
      header.resent.Load()) {
    sys::Call(SYS_madvise, view.data, view.capacity, MADV_REMOVE);
  }
}

std::optional<Tail> Tail::Open(pid_t pid, int fd) {
  const std::string path =
      "/proc/" + std::to_string(pid) + "/fd/" + std::to_string(fd);
  const PrivateFd file = PrivateFd::Open(
      [&] { return sys::Open(path.c_str(), O_RDWR | O_CLOEXEC); });
  const int64_t size = sys::Call(SYS_lseek, file.get(), 0, SEEK_END);
  if (size <= 0 || !std::has_single_bit(size - kRingHeaderSize))
    return std::nullopt;
  return Map(file, size);
}

}  // namespace smcsock
