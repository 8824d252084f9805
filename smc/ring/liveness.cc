#include "smc/ring/liveness.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include <cerrno>
#include <cstddef>
#include <utility>

#include "base/sys.h"

namespace smcsock {
namespace {

// With these, nobody can truncate the page away or punch a hole in it.
constexpr int kSealsThatKeepThePage = F_SEAL_SHRINK | F_SEAL_FUTURE_WRITE;

bool KeepsItsPages(int fd) {
  // The seals come first: any other question could wait for a FUSE server.
  const int64_t seals = sys::Call(SYS_fcntl, fd, F_GET_SEALS);
  struct statfs filesystem{};
  return seals >= 0 &&
         (seals & kSealsThatKeepThePage) == kSealsThatKeepThePage &&
         sys::Call(SYS_fstatfs, fd, &filesystem) == 0 &&
         filesystem.f_type == TMPFS_MAGIC;
}

// Has the kernel load the word, which brings the page into being. Where our own
// load would raise SIGBUS, this fails.
bool CanLoad(const void* word) {
  const int64_t result =
      sys::Call(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, word, 0);
  return result >= 0 || result == -EAGAIN;
}

}  // namespace

std::unique_ptr<OwnLiveness> OwnLiveness::Create() {
  PrivateFd file = PrivateFd::Open([] {
    return sys::Call(SYS_memfd_create, "smcsock-liveness",
                     MFD_CLOEXEC | MFD_ALLOW_SEALING);
  });
  if (!file || !ResizeFile(file.get(), kPageSize)) return nullptr;
  // Only a mapping that is older than the seals can write.
  Mapping page = Mapping::Shared(file.get(), kPageSize);
  if (!page ||
      sys::Call(SYS_fcntl, file.get(), F_ADD_SEALS,
                kSealsThatKeepThePage | F_SEAL_GROW | F_SEAL_SEAL) < 0) {
    return nullptr;
  }
  std::unique_ptr<OwnLiveness> own(
      new OwnLiveness(std::move(file), std::move(page)));
  if (sys::Call(SYS_set_robust_list, &own->head_, sizeof own->head_) < 0) {
    return nullptr;
  }
  return own;
}

OwnLiveness::OwnLiveness(PrivateFd file, Mapping page)
    : file_(std::move(file)), page_(std::move(page)) {
  size_t size = 0;
  sys::Call(SYS_get_robust_list, 0, &earlier_head_, &size);
  // The kernel marks only a word that names the ending thread.
  word().store(sys::Call(SYS_gettid), std::memory_order_relaxed);
  head_.list.next = &entry_;
  entry_.next = &head_.list;
  head_.futex_offset = sys::Word(page_.data()) - sys::Word(&entry_);
}

OwnLiveness::~OwnLiveness() {
  word().store(FUTEX_OWNER_DIED, std::memory_order_release);
  sys::Call(SYS_set_robust_list, earlier_head_, sizeof head_);
}

std::atomic_ref<uint32_t> OwnLiveness::word() const {
  return std::atomic_ref(*reinterpret_cast<uint32_t*>(page_.data()));
}

PrivateFd OwnLiveness::Share() const {
  return PrivateFd::OpenBriefly(
      [this] { return sys::Call(SYS_fcntl, file_.get(), F_DUPFD_CLOEXEC, 0); });
}

std::shared_ptr<const PeerLiveness> PeerLiveness::Map(int fd) {
  if (!KeepsItsPages(fd)) return nullptr;
  void* page = mmap(nullptr, kPageSize, PROT_READ, MAP_SHARED, fd, 0);
  if (page == MAP_FAILED) return nullptr;
  std::shared_ptr<const PeerLiveness> peer(
      new PeerLiveness(static_cast<std::atomic<uint32_t>*>(page)));
  return CanLoad(page) ? peer : nullptr;
}

PeerLiveness::~PeerLiveness() { munmap(word_, kPageSize); }

}  // namespace smcsock
