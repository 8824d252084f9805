#include "smc/wait/spare_alarms.h"

#include <sys/eventfd.h>

#include <utility>
#include <vector>

#include "base/mutex.h"
#include "base/sys.h"

namespace smcsock::spare_alarms {
namespace {

constinit Mutex mutex{LockRank::kSpareAlarms};
constinit std::vector<PrivateFd>* spares = nullptr;

}  // namespace

PrivateFd Take() {
  {
    const Lock lock(mutex);
    if (spares != nullptr && !spares->empty()) {
      PrivateFd alarm = std::move(spares->back());
      spares->pop_back();
      return alarm;
    }
  }
  return PrivateFd::Open(
      [] { return sys::Call(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK); });
}

void GiveBack(PrivateFd alarm) {
  const Lock lock(mutex);
  if (spares != nullptr && alarm) spares->push_back(std::move(alarm));
}

void StartKeeping() {
  const Lock lock(mutex);
  if (spares == nullptr) spares = new std::vector<PrivateFd>;
}

void StopKeeping() {
  const Lock lock(mutex);
  delete std::exchange(spares, nullptr);
}

void ResetAfterFork() {
  mutex.ResetAfterFork();
  spares = nullptr;
}

}  // namespace smcsock::spare_alarms
