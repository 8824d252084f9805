#include "smc/state/publisher.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "base/mapping.h"
#include "base/mutex.h"
#include "base/private_fd.h"
#include "base/settings.h"
#include "base/sys.h"
#include "smc/state/family.h"

namespace smcsock::state {
namespace {

// Never freed, so that the list can be walked without a lock.
struct Piece {
  Mapping memory;
  const Piece* older;
};

struct File {
  PrivateFd fd;
  size_t size = 0;
  std::span<std::byte> untouched;  // Handed out last, to keep pages unused.
  std::vector<void*> free;
  std::vector<Connection*> closed;
  uint64_t connections = 0;
};

constinit Mutex mutex{LockRank::kPublishedState};
constinit File* file = nullptr;
constinit std::atomic<const Piece*> newest_piece{nullptr};
constinit Header stand_in{.magic = kStandInMagic, .version = kVersion};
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
    first->family_id = family::Id();
    first->pause = stand_in.pause;
    std::atomic_ref(first->magic).store(kMagic, std::memory_order_release);
    published = first;
    Set(stand_in.magic, 0);
    file->untouched = file->untouched.subspan(kHeaderSize);
  }
  file->size += size;
  newest_piece = new Piece{std::move(piece), newest_piece};
  return true;
}

// See Earlier.
void Move(uint64_t& count, uint64_t& earlier) {
  if (Get(count) == 0) return;
  const uint64_t sum = Get(earlier) + Get(count);
  Set(earlier, sum | Earlier::kMoving);
  std::atomic_ref(count).store(0, std::memory_order_release);
  std::atomic_ref(earlier).store(sum, std::memory_order_release);
}

void Clear(Direction& direction, Traffic& earlier) {
  for (uint64_t Traffic::* path : kPaths) {
    Move(direction.traffic.*path, earlier.*path);
    Set(direction.reported.*path, 0);
  }
  Set(direction.ring_size, 0);
  Set(direction.ring_used, 0);
}

void Zero(void* start, size_t size) {
  for (uint64_t& word :
       std::span(static_cast<uint64_t*>(start), size / sizeof(uint64_t))) {
    Set(word, 0);
  }
}

// A call that outlived its socket may still be counting in the block.
Connection* ReuseClosed() {
  Connection* block = file->closed.back();
  file->closed.pop_back();
  Clear(block->sent, block->earlier.sent);
  Clear(block->received, block->earlier.received);
  Move(block->sent.ring_full_stalls, block->earlier.ring_full_stalls);
  // The kind must stay, or a reader would leave the block out of its totals.
  Set(block->mode, Mode::kTcp);
  Set(block->link_number, 0);
  Set(block->fd, -1);
  Zero(&block->serial,
       offsetof(Connection, sent) - offsetof(Connection, serial));
  return block;
}

void* TakeBlock(Kind kind) {
  if (kind == Kind::kConnection && !file->closed.empty()) return ReuseClosed();
  if (kind != Kind::kConnection && !file->free.empty()) {
    void* block = file->free.back();
    file->free.pop_back();
    Zero(block, kBlockSize);
    return block;
  }
  if (file->untouched.empty() && !Grow()) return nullptr;
  void* block = file->untouched.data();
  file->untouched = file->untouched.subspan(kBlockSize);
  return block;
}

void RetireLink(Link& link) {
  Header& totals = header();
  std::atomic_ref(totals.link_moves).fetch_add(1);
  Add(totals.posts, link.posts);
  Add(totals.work_requests, link.work_requests);
  Add(totals.send_completions, link.send_completions);
  Add(totals.receive_completions, link.receive_completions);
  Add(totals.wakeups, link.wakeups);
  Set(link.kind, Kind::kFree);
  std::atomic_ref(totals.link_moves).fetch_add(1);
}

// Gives a new family all that this process has counted so far.
void ReportEverything() {
  family::CountConnections(file->connections);
  family::ReportEvents();
  ForEachConnectionBlock([](Connection& block) {
    family::CountEarlier(block.earlier);
    family::Report(block);
  });
}

}  // namespace

Header& header() { return *published; }

void CountReset(bool peer_died) {
  Add(peer_died ? header().peer_death_resets : header().own_resets);
  family::ReportEvents();
}

void Open() {
  const Lock lock(mutex);
  if (file == nullptr) file = new File;
  if (file->size == 0) Grow();
}

void* AllocateBlock(Kind kind) {
  const Lock lock(mutex);
  if (file == nullptr) file = new File;
  void* block = TakeBlock(kind);
  if (block == nullptr) return nullptr;
  Set(*static_cast<Kind*>(block), kind);
  if (kind == Kind::kConnection) {
    ++file->connections;
    family::CountConnections(1);
  }
  return block;
}

void ForEachConnectionBlock(absl::FunctionRef<void(Connection&)> visit) {
  for (const Piece* piece = newest_piece; piece != nullptr;
       piece = piece->older) {
    for (size_t at = piece->older == nullptr ? kHeaderSize : 0;
         at < piece->memory.size(); at += kBlockSize) {
      auto& block = *reinterpret_cast<Connection*>(piece->memory.data() + at);
      const Kind kind = Get(block.kind);
      if (kind == Kind::kConnection || kind == Kind::kClosed) visit(block);
    }
  }
}

void FreeBlock(void* block) {
  if (block == nullptr) return;
  const Lock lock(mutex);
  Kind& kind = *static_cast<Kind*>(block);
  if (Get(kind) == Kind::kConnection) {
    auto* connection = static_cast<Connection*>(block);
    family::Report(*connection);
    Set(kind, Kind::kClosed);
    file->closed.push_back(connection);
    return;
  }
  if (Get(kind) == Kind::kLink) RetireLink(*static_cast<Link*>(block));
  Set(kind, Kind::kFree);
  file->free.push_back(block);
}

void Vacate(int fd) {
  const Lock lock(mutex);
  family::Vacate(fd);
  if (file == nullptr || file->fd.get() != fd) return;
  file->fd = PrivateFd::Open(
      [fd] { return sys::Call(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0); });
}

void BeforeFork(bool may_call) {
  const Lock lock(mutex);
  const bool has_file = published != &stand_in;
  // The child cannot see the file.
  if (has_file) stand_in.pause = header().pause;
  if (!may_call || !family::Found(/*with_descriptor=*/has_file)) return;
  if (has_file) ReportEverything();
  family::Publish();
}

void ResetAfterFork() {
  mutex.ResetAfterFork();
  file = nullptr;
  newest_piece = nullptr;
  stand_in = {
      .magic = kStandInMagic, .version = kVersion, .pause = stand_in.pause};
  family::ResetAfterFork();
  published = &stand_in;
}

}  // namespace smcsock::state
