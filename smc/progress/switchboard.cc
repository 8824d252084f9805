// Sessions and leases. Suitors are in switchboard_suitors.cc.

#include "smc/progress/switchboard.h"

#include <sys/resource.h>

#include <algorithm>
#include <utility>

#include "base/settings.h"
#include "base/sys.h"
#include "smc/progress/acceptors.h"
#include "smc/state/publisher.h"
#include "wr/shm/device.h"

namespace smcsock {
namespace {

constexpr Nanos kTick = 50 * kMillisecond;
constexpr Nanos kIdle = 250 * kMillisecond;
constexpr int kRequestsPerTurn = 64;

// These outlive the thread, as rings and messages that name a lease may.
constinit linkgroup::RingBudget ring_budget;
constinit uint64_t last_lease_id = 0;

}  // namespace

Switchboard::Switchboard()
    : process_id_(sys::Random64()),
      requests_watch_(reactor_, requests_.fd(), [this] { ServeRequests(); }) {}

Switchboard::~Switchboard() { Clear(); }

void Switchboard::Clear() {
  while (!suitors_.empty()) Dismiss(suitors_.begin()->second, Reason::kSandbox);
  // A closing session calls back, so the list must still be whole.
  for (Session& session : sessions_) session.Close(Reason::kSandbox);
  sessions_.clear();
  state::Set(state::header().ring_bytes, ring_budget.used.load());
}

void Switchboard::ResetAfterFork() {
  ring_budget.used = 0;
  ring_budget.pinned = 0;
  wr::ResetShmAfterFork();
}

linkgroup::RingBudget& Switchboard::budget() {
  rlimit locked{};
  sys::Call(SYS_prlimit64, 0, RLIMIT_MEMLOCK, nullptr, &locked);
  ring_budget.limit = settings().ring_budget;
  // Queues take some too. With the privilege to ignore the limit, only failing
  // to register tells that memory has run out.
  const bool privileged = sys::Call(SYS_geteuid) == 0;
  ring_budget.pinned_limit =
      privileged ? SIZE_MAX / 2 : locked.rlim_cur / 16 * 15;
  return ring_budget;
}

std::optional<Candidate> Switchboard::FindAcceptor(const FourTuple& tuple) {
  const Lock lock(FdTable::mutex());
  Socket* socket = acceptors::Find(tuple);
  if (socket == nullptr) return std::nullopt;
  return Candidate{SocketRef(*socket), {tuple, false, socket->inode()}};
}

LeaseId Switchboard::AddLease(Session& session, uint64_t wire_id) {
  const LeaseId id{++last_lease_id};
  leases_[id] = {&session, wire_id};
  return id;
}

bool Switchboard::WithLease(LeaseId id,
                            absl::FunctionRef<bool(LeaseHandle&)> action) {
  const auto place = leases_.find(id);
  return place != leases_.end() &&
         place->second.session->WithLease(place->second.wire_id, action);
}

void Switchboard::Schedule(LeaseId id, bool at_once) {
  const auto advance = [](LeaseHandle& lease) {
    lease.OnScheduled();
    return !lease.finished();
  };
  if (at_once && !WithLease(id, advance)) return;
  if (ticking_.empty()) next_tick_ = Now() + kTick;
  ticking_.insert(id);
}

void Switchboard::Tick(Nanos now) {
  next_tick_ = now + kTick;
  std::erase_if(ticking_, [&](LeaseId id) {
    return !WithLease(id,
                      [now](LeaseHandle& lease) { return lease.Tick(now); });
  });
}

// Anyone can send a request, so a batch of them costs one pass over the leases.
void Switchboard::ServeRequests() {
  std::map<uint64_t, Reason> reasons;  // By inode.
  for (int i = 0; i < kRequestsPerTurn; ++i) {
    const std::optional<ownership::RequestBox::Request> request =
        requests_.Take();
    if (!request) break;
    const bool known = static_cast<size_t>(request->reason) < kReasonCount;
    reasons[request->inode] = known ? request->reason : Reason::kShared;
  }
  for (const auto& [id, place] : leases_) {
    const bool evicted = WithLease(id, [&](LeaseHandle& lease) {
      const auto asked = reasons.find(lease.inode());
      return asked != reasons.end() && lease.OnOwnershipRequest(asked->second);
    });
    if (evicted) Schedule(id, false);
  }
}

void Switchboard::MakeRoom() {
  for (Session& session : sessions_) session.FreeSpareRings();
  short_of_rings_ = true;
}

void Switchboard::HandBackIdleLeases(Nanos now) {
  short_of_rings_ = false;
  if (now < next_eviction_) return;
  next_eviction_ = now + kTick;
  size_t wanted = std::max<size_t>(leases_.size() / 4, 2);
  for (auto it = leases_.begin(); it != leases_.end() && wanted > 0; ++it) {
    if (ticking_.contains(it->first)) continue;
    wanted -= WithLease(it->first, [&](LeaseHandle& lease) {
      return lease.EndIfIdle(now - kIdle);
    });
  }
}

void Switchboard::WatchLink(const std::shared_ptr<linkgroup::Link>& link) {
  for (Session& session : sessions_) session.WatchLink(link);
}

void Switchboard::FailLinks() {
  for (Session& session : sessions_) session.FailLinks();
}

Nanos Switchboard::Maintain() {
  const Nanos now = Now();
  if (!ticking_.empty() && now >= next_tick_) Tick(now);
  suitors_changed_ = false;
  Nanos next = ExpireSuitors(now);
  for (Session& session : sessions_)
    next = std::min(next, session.Maintain(now));
  sessions_.remove_if([](const Session& session) { return session.over(); });
  if (short_of_rings_) HandBackIdleLeases(now);
  state::Set(state::header().ring_bytes, ring_budget.used.load());
  // One session's outcome may have given another work, or a suitor a deadline.
  if (suitors_changed_ || std::ranges::any_of(sessions_, &Session::dirty))
    return now;
  return ticking_.empty() ? next : std::min(next, next_tick_);
}

void Switchboard::Wait(Nanos deadline) {
  reactor_.RunOnce(deadline, [this](LeaseId id) {
    const bool evicted =
        WithLease(id, [](LeaseHandle& lease) { return lease.OnTcpEvent(); });
    if (evicted) Schedule(id, false);
  });
}

}  // namespace smcsock
