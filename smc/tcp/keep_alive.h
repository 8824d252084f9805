// A leased connection sends nothing through TCP, so a firewall or NAT would
// forget it. This sends keep-alive probes, and remembers the application's own
// settings.

#ifndef SMCSOCK_SMC_TCP_KEEP_ALIVE_H_
#define SMCSOCK_SMC_TCP_KEEP_ALIVE_H_

#include <array>
#include <optional>

namespace smcsock {

class KeepAlive {
 public:
  // Whether this option is one that Start changes.
  static bool Concerns(int level, int name);

  // Each does nothing if it is in force already.
  void Start(int fd);
  void Stop(int fd);
  bool started() const { return started_; }
  // The application's value, while ours is in its place.
  std::optional<int> Saved(int level, int name) const;

 private:
  bool started_ = false;
  std::array<int, 4> saved_{};
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_TCP_KEEP_ALIVE_H_
