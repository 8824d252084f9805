// libibverbs, loaded on first need. Posting, polling and arming are inline in
// its header and call the driver directly, so they need no entry here.

#ifndef SMCSOCK_WR_VERBS_LIBRARY_H_
#define SMCSOCK_WR_VERBS_LIBRARY_H_

#include <infiniband/verbs.h>
#include <pthread.h>
#include <sys/types.h>

#include <cerrno>

#include "absl/functional/function_ref.h"

namespace smcsock::wr::verbs {

// Most of these also exist in an older version, with other structures.
#define SMCSOCK_VERBS_FUNCTIONS(X)           \
  X(_ibv_query_gid_ex, "IBVERBS_1.11")       \
  X(ibv_ack_async_event, "IBVERBS_1.1")      \
  X(ibv_ack_cq_events, "IBVERBS_1.1")        \
  X(ibv_alloc_pd, "IBVERBS_1.1")             \
  X(ibv_close_device, "IBVERBS_1.1")         \
  X(ibv_create_comp_channel, "IBVERBS_1.0")  \
  X(ibv_create_cq, "IBVERBS_1.1")            \
  X(ibv_create_qp, "IBVERBS_1.1")            \
  X(ibv_dealloc_pd, "IBVERBS_1.1")           \
  X(ibv_dereg_mr, "IBVERBS_1.1")             \
  X(ibv_destroy_comp_channel, "IBVERBS_1.0") \
  X(ibv_destroy_cq, "IBVERBS_1.1")           \
  X(ibv_destroy_qp, "IBVERBS_1.1")           \
  X(ibv_free_device_list, "IBVERBS_1.1")     \
  X(ibv_get_async_event, "IBVERBS_1.1")      \
  X(ibv_get_cq_event, "IBVERBS_1.1")         \
  X(ibv_get_device_index, "IBVERBS_1.9")     \
  X(ibv_get_device_list, "IBVERBS_1.1")      \
  X(ibv_get_pkey_index, "IBVERBS_1.5")       \
  X(ibv_is_fork_initialized, "IBVERBS_1.13") \
  X(ibv_modify_qp, "IBVERBS_1.1")            \
  X(ibv_open_device, "IBVERBS_1.1")          \
  X(ibv_query_device, "IBVERBS_1.1")         \
  X(ibv_query_port, "IBVERBS_1.1")           \
  X(ibv_query_qp, "IBVERBS_1.1")             \
  X(ibv_reg_mr_iova2, "IBVERBS_1.8")

// The header hides this function behind a macro of the same name.
#undef ibv_query_port

struct Functions {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a name.
#define SMCSOCK_DECLARE(name, version) decltype(&::name) name;
  SMCSOCK_VERBS_FUNCTIONS(SMCSOCK_DECLARE)
#undef SMCSOCK_DECLARE
  // For the kernel's rdma_cm device. They are those that libibverbs itself
  // would call, so a stand-in for the library stands in for that device too.
  int (*open)(const char*, int, ...);
  ssize_t (*write)(int, const void*, size_t);
};

[[nodiscard]] bool LoadLibrary();
// Valid once LoadLibrary has succeeded.
const Functions& lib();
void ResetLibraryAfterFork();

// Calls `use` with each device, under PrivateFd's opening mutex.
void ForEachDevice(absl::FunctionRef<void(ibv_device*)> use);

// Logs a failure to destroy `what`, which has then leaked.
void NoteDestroyed(int result, const char* what);

// Why the library just failed to make an object, in Created's terms.
int CreationError();

// Covers a call into the library that an application's thread may make. The
// library uses libc's read and write, which set errno, and which would act on
// a pending pthread_cancel while locks are held.
class ForeignCall {
 public:
  ForeignCall() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_); }
  ~ForeignCall() {
    pthread_setcancelstate(cancel_, nullptr);
    errno = errno_;
  }
  ForeignCall(const ForeignCall&) = delete;
  ForeignCall& operator=(const ForeignCall&) = delete;

 private:
  int errno_ = errno;
  int cancel_ = 0;
};

// Drivers variously return an errno value, its negative, or -1 and errno.
inline int ErrorFrom(int result) {
  if (result == -1 && errno != 0) return errno;
  return result < 0 ? -result : result;
}

}  // namespace smcsock::wr::verbs

#endif  // SMCSOCK_WR_VERBS_LIBRARY_H_
