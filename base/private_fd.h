// The library's own descriptors. They are CLOEXEC, and sit where the
// application keeps getting the numbers that it would get without us: above the
// soft RLIMIT_NOFILE if the hard one leaves room, or else near its top. There
// they take an eighth of it, or a third while the application uses little.

#ifndef SMCSOCK_BASE_PRIVATE_FD_H_
#define SMCSOCK_BASE_PRIVATE_FD_H_

#include <cstdint>
#include <utility>

#include "absl/functional/function_ref.h"
#include "base/mutex.h"

namespace smcsock {

class PrivateFd {
 public:
  PrivateFd() = default;
  PrivateFd(PrivateFd&& other) noexcept { *this = std::move(other); }
  PrivateFd& operator=(PrivateFd&& other) noexcept {
    std::swap(fd_, other.fd_);
    std::swap(exposed_, other.exposed_);
    return *this;
  }
  ~PrivateFd() { Reset(); }

  // Calls `open`, which returns a new descriptor or a negative number, and
  // moves the result high. Invalid if either step fails.
  [[nodiscard]] static PrivateFd Open(absl::FunctionRef<int64_t()> open);
  // For one that is closed again at once. It may stay below the soft limit,
  // which is much cheaper.
  [[nodiscard]] static PrivateFd OpenBriefly(absl::FunctionRef<int64_t()> open);

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }
  // A stranger sent it, or can send descriptors to it. It is then closed under
  // a LingerGuard.
  void MarkExposed() { exposed_ = true; }
  bool exposed() const { return exposed_; }
  // For one from OpenBriefly that turns out to stay. Its number may change.
  void Keep();
  void Reset();
  // Gives up the descriptor to a library that will close it. Call Disown just
  // before it does.
  [[nodiscard]] int Release() { return std::exchange(fd_, -1); }
  static void Disown(int fd);

  static bool IsPrivate(int fd);
  // The lowest private descriptor that is at least `from`, or -1.
  static int Next(int from);
  // How many more may be opened.
  static int Spare();
  // Whether there are enough for what merely helps, such as a second link.
  static bool Plentiful();
  // Whether closing them all would give the application a number.
  static bool AnyBelowLimit();
  // Has the kernel make room for them. That is quick only while the process has
  // one thread, and otherwise does nothing.
  static void GrowTable();

  // Held while a new descriptor still has its low number. dup2, the closing
  // sweeps and fork take it, so that they never meet one.
  static Mutex& opening_mutex();
  // Holds it in order to open something. See StandardClose.
  class Opening {
   public:
    Opening() ABSL_NO_THREAD_SAFETY_ANALYSIS;
    ~Opening() ABSL_NO_THREAD_SAFETY_ANALYSIS { opening_mutex().unlock(); }
    Opening(const Opening&) = delete;
    Opening& operator=(const Opening&) = delete;
  };
  // Lives while the application closes `fd`. After 0, 1 or 2 it expects to get
  // that number next, so our thread opens nothing until it has, or for a while.
  class StandardClose {
   public:
    explicit StandardClose(int fd);
    ~StandardClose();
    StandardClose(const StandardClose&) = delete;
    StandardClose& operator=(const StandardClose&) = delete;

   private:
    const bool standard_;
  };
  // Makes the caller the thread that gives way to a StandardClose.
  static void MarkOwnThread();
  // Holds it across another library's call that may take milliseconds. Work
  // that can be put off should not queue behind that.
  class SlowOpening {
   public:
    SlowOpening() { under_way_ = true; }
    ~SlowOpening() { under_way_ = false; }
    SlowOpening(const SlowOpening&) = delete;
    SlowOpening& operator=(const SlowOpening&) = delete;
    static bool UnderWay() { return under_way_; }

   private:
    static inline constinit Relaxed<bool> under_way_;
    const Opening opening_;
  };
  // In a fork child. Their owners must be abandoned, not destroyed.
  static void CloseAllAfterFork(int except = -1);

 private:
  static PrivateFd Open(absl::FunctionRef<int64_t()> open, bool lasting);

  int fd_ = -1;
  bool exposed_ = false;
};

}  // namespace smcsock

#endif  // SMCSOCK_BASE_PRIVATE_FD_H_
