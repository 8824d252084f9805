#include "smc/state/family.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <array>
#include <atomic>
#include <utility>

#include "base/clock.h"
#include "base/glibc.h"
#include "base/mapping.h"
#include "base/private_fd.h"
#include "base/sys.h"
#include "base/unlocked_memory.h"
#include "smc/state/family_layout.h"
#include "smc/state/publisher.h"

namespace smcsock::state::family {
namespace {

// Relatives can write to it, so nothing that is read from it is relied on.
constinit std::atomic<Family*> shared{nullptr};
constinit PrivateFd* file = nullptr;
constinit uint64_t id = 0;
constinit std::array<uint64_t, kFamilyEvents.size()> reported_events{};

void ForwardPath(Direction& direction, uint64_t Traffic::* path,
                 Traffic& total) {
  Forward(direction.traffic.*path, direction.reported.*path, total.*path);
}

}  // namespace

SMCSOCK_THREAD_LOCAL Totals* own_stripe = nullptr;

Totals* FindStripe() {
  if (own_stripe != nullptr) return own_stripe;
  Family* family = shared.load(std::memory_order_acquire);
  if (family == nullptr) return nullptr;
  const uint64_t turn = std::atomic_ref(family->threads).fetch_add(1);
  return own_stripe = &family->stripes[turn % family->stripes.size()];
}

void ReportEvents() {
  Totals* totals = FindStripe();
  if (totals == nullptr) return;
  for (size_t i = 0; i < kFamilyEvents.size(); ++i) {
    Forward(header().*kFamilyEvents[i], reported_events[i], totals->events[i]);
  }
}

void Report(Connection& connection) {
  Totals* totals = FindStripe();
  if (totals == nullptr || !IsPublished(connection)) return;
  for (uint64_t Traffic::* path : kPaths) {
    ForwardPath(connection.sent, path, totals->sent);
    ForwardPath(connection.received, path, totals->received);
  }
  ReportEvents();
}

int Descriptor() { return file != nullptr ? file->get() : -1; }

uint64_t Id() {
  // It only has to differ from that of other families on this host, and the
  // address of `id` is random.
  if (id == 0) id = Now() ^ (reinterpret_cast<uintptr_t>(&id) << 20);
  return id;
}

bool Found(bool with_descriptor) {
  if (shared != nullptr) return false;
  PrivateFd fd;
  if (with_descriptor) fd = SealedMemfd(kFamilyMemfdName, kFamilySize);
  auto* family = reinterpret_cast<Family*>(MapUnlocked(
      fd ? MAP_SHARED : MAP_SHARED | MAP_ANONYMOUS, fd.get(), kFamilySize, 0));
  if (family == nullptr) return false;
  if (fd) file = new PrivateFd(std::move(fd));
  family->id = Id();
  shared = family;
  return true;
}

void CountConnections(uint64_t count) {
  if (Totals* totals = FindStripe()) Add(totals->connections_opened, count);
}

void CountEarlier(Earlier& earlier) {
  Totals* totals = FindStripe();
  for (uint64_t Traffic::* path : kPaths) {
    Add(totals->sent.*path, Get(earlier.sent.*path));
    Add(totals->received.*path, Get(earlier.received.*path));
  }
}

void Publish() { std::atomic_ref(shared.load()->magic).store(kFamilyMagic); }

void Vacate(int fd) {
  if (Descriptor() != fd) return;
  *file = PrivateFd::Open(
      [fd] { return sys::Call(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0); });
}

void ResetAfterFork() {
  reported_events = {};
  own_stripe = nullptr;
  if (shared == nullptr) id = 0;
}

}  // namespace smcsock::state::family
