#include "smc/state/publisher.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "base/mapping.h"
#include "base/mutex.h"
#include "base/private_fd.h"
#include "base/settings.h"
#include "base/sys.h"

namespace smcsock::state {
namespace {

struct File {
  PrivateFd fd;
  std::vector<Mapping> pieces;
  size_t size = 0;
  std::span<std::byte> untouched;  // Handed out last, to keep pages unused.
  std::vector<void*> free;
};

constinit Mutex mutex{LockRank::kPublishedState};
constinit File* file = nullptr;
constinit Header stand_in{};
constinit std::atomic<Header*> published{&stand_in};

bool Grow() {
  constexpr size_t kFirstPiece = 64 << 10;
  if (!file->fd && file->size == 0) {
    file->fd = PrivateFd::Open(
        [] { return sys::Call(SYS_memfd_create, kMemfdName, MFD_CLOEXEC); });
  }
  const size_t size = std::max(kFirstPiece, file->size);
  if (!file->fd || !ResizeFile(file->fd.get(), file->size + size)) return false;
  Mapping piece = Mapping::Shared(file->fd.get(), size, file->size);
  if (!piece) return false;
  file->untouched = piece.bytes();
  if (file->size == 0) {
    auto* first = reinterpret_cast<Header*>(piece.data());
    first->version = kVersion;
    first->ring_budget = settings().ring_budget;
    first->magic = kMagic;
    published = first;
    file->untouched = file->untouched.subspan(kHeaderSize);
  }
  file->size += size;
  file->pieces.push_back(std::move(piece));
  return true;
}

}  // namespace

Header& header() { return *published; }

void* AllocateBlock(Kind kind) {
  const Lock lock(mutex);
  if (file == nullptr) file = new File;
  void* block = nullptr;
  if (!file->free.empty()) {
    block = file->free.back();
    file->free.pop_back();
    // A call that outlived its socket may still be counting in here.
    for (uint64_t& word : std::span(static_cast<uint64_t*>(block),
                                    kBlockSize / sizeof(uint64_t))) {
      Set(word, 0);
    }
  } else if (!file->untouched.empty() || Grow()) {
    block = file->untouched.data();
    file->untouched = file->untouched.subspan(kBlockSize);
  } else {
    return nullptr;
  }
  Set(*static_cast<Kind*>(block), kind);
  return block;
}

void FreeBlock(void* block) {
  if (block == nullptr) return;
  Set(*static_cast<Kind*>(block), Kind::kFree);
  const Lock lock(mutex);
  file->free.push_back(block);
}

void Vacate(int fd) {
  const Lock lock(mutex);
  if (file == nullptr || file->fd.get() != fd) return;
  file->fd = PrivateFd::Open(
      [fd] { return sys::Call(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0); });
}

void ResetAfterFork() {
  mutex.ResetAfterFork();
  file = nullptr;
  stand_in = {};
  published = &stand_in;
}

}  // namespace smcsock::state
