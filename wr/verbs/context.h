// An open device. All link groups of a process share one for each device, since
// an adapter's context maps doorbell pages and takes firmware commands.

#ifndef SMCSOCK_WR_VERBS_CONTEXT_H_
#define SMCSOCK_WR_VERBS_CONTEXT_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "base/private_fd.h"
#include "wr/provider.h"
#include "wr/verbs/library.h"

namespace smcsock::wr::verbs {

class Context {
 public:
  // Where one user of one port gets the asynchronous events.
  class Inbox {
   public:
    Inbox(Context& context, uint8_t port);
    ~Inbox();
    Inbox(const Inbox&) = delete;
    Inbox& operator=(const Inbox&) = delete;

    bool empty() const { return empty_; }
    std::optional<AsyncEvent> Take();

   private:
    friend class Context;

    Context& context_;
    const uint8_t port_;
    std::vector<AsyncEvent> events_;  // Under the context's mutex.
    Relaxed<bool> empty_{true};
  };

  // Null on failure. For one thread at a time.
  static std::shared_ptr<Context> Open(const std::string& device);
  static void ForgetAllAfterFork();
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  ibv_context* get() const { return context_; }
  const ibv_device_attr& limits() const { return limits_; }
  // A completion channel on the number that `fd` holds. Null on failure.
  ibv_comp_channel* CreateChannel(const PrivateFd& fd) const;
  // Moves the events that wait in the kernel to the inboxes.
  void CollectEvents();

 private:
  explicit Context(std::string name);
  bool Start();
  // Port 0 stands for all.
  void Deliver(const AsyncEvent& event, int port);

  const std::string name_;
  const uint64_t credentials_;
  ibv_context* context_ = nullptr;
  PrivateFd command_fd_;
  PrivateFd event_fd_;
  ibv_device_attr limits_{};
  Relaxed<bool> removed_;
  Mutex mutex_{LockRank::kVerbsLibrary};
  std::vector<Inbox*> inboxes_ ABSL_GUARDED_BY(mutex_);
};

// Holds a private number for a descriptor that the library is about to open.
PrivateFd ReserveFd();

}  // namespace smcsock::wr::verbs

#endif  // SMCSOCK_WR_VERBS_CONTEXT_H_
