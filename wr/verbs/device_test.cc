// What only the verbs provider does. Needs a device, like the conformance
// suite.

#include <dlfcn.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <memory>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "base/mapping.h"
#include "base/sys.h"
#include "gtest/gtest.h"
#include "wr/test_end.h"
#include "wr/verbs/test_device.h"

namespace smcsock::wr {
namespace {

class Verbs : public testing::Test {
 protected:
  void SetUp() override {
    if (!device_) SkipForLackOfVerbs();
  }

  static std::optional<AsyncEvent> AwaitEvent(Device& device) {
    const Nanos deadline = Now() + kTestPatience;
    std::optional<AsyncEvent> event;
    while (!(event = device.TakeEvent()) && Now() < deadline) {
      sys::SleepFor(kMillisecond);
    }
    return event;
  }

  std::shared_ptr<Device> device_ = OpenVerbsDeviceForTest();
};

TEST(VerbsLibrary, StaysLoadedAfterAQuietFork) {
  EXPECT_TRUE(LoadVerbs());
  ForgetVerbsAfterFork();
  EXPECT_TRUE(LoadVerbs());
  EXPECT_TRUE(
      OpenVerbsDevices({.device = "no-such-device", .port = 1}).empty());
}

// Drivers pass this function each range that they pin, and some take their
// queues from malloc.
TEST(VerbsLibrary, AForkChildKeepsThePagesThatADriverPinned) {
  ASSERT_TRUE(LoadVerbs());
  const auto before_pinning = reinterpret_cast<int (*)(void*, size_t)>(
      dlvsym(dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD),
             "ibv_dontfork_range", "IBVERBS_1.1"));
  ASSERT_NE(before_pinning, nullptr);
  alignas(kPageSize) static std::array<char, kPageSize> page{};
  page.back() = 1;
  ASSERT_EQ(before_pinning(page.data(), 64), 0);

  const pid_t child = fork();
  if (child == 0) _exit(static_cast<volatile char&>(page.back()) - 1);
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

TEST_F(Verbs, TheKernelMakesForkSafe) { EXPECT_TRUE(VerbsSurviveFork()); }

TEST_F(Verbs, TheLimitOnLockedMemoryIsEperm) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, 2> capabilities{};
  ASSERT_EQ(sys::Call(SYS_capget, &header, capabilities.data()), 0);
  capabilities[0].effective &= ~CAP_TO_MASK(CAP_IPC_LOCK);
  ASSERT_EQ(sys::Call(SYS_capset, &header, capabilities.data()), 0);
  rlimit before{};
  getrlimit(RLIMIT_MEMLOCK, &before);
  const rlimit low{.rlim_cur = kTestRegionSize, .rlim_max = before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &low), 0);
  const absl::Cleanup restore = [&] { setrlimit(RLIMIT_MEMLOCK, &before); };

  const auto pd = Must(device_->AllocatePd());
  EXPECT_EQ(pd->AllocateRegion(2 * kTestRegionSize, kLocalWrite).error, EPERM);
}

TEST_F(Verbs, AnOverrunNamesItsCq) {
  TestEnd a(device_);
  const TestEnd b(OpenVerbsDeviceForTest());
  a.qp.reset();
  a.cq = Must(device_->CreateCq(1));
  a.qp = Must(a.pd->CreateQp(*a.cq, {.max_send_wr = 1, .max_recv_wr = 1024}));
  Connect(a, b);
  a.PostReceives(1024);
  a.MoveTo(QpState::kErr);
  std::optional<AsyncEvent> event = AwaitEvent(*device_);
  // An adapter may report the queue pair first.
  if (event && event->kind == AsyncEvent::Kind::kQpFatal) {
    event = AwaitEvent(*device_);
  }
  ASSERT_TRUE(event);
  EXPECT_EQ(event->kind, AsyncEvent::Kind::kCqOverrun);
  EXPECT_EQ(event->cq, a.cq.get());
}

TEST_F(Verbs, DevicesShareOneContext) {
  const int spare = PrivateFd::Spare();
  const std::shared_ptr<Device> other = OpenVerbsDeviceForTest();
  EXPECT_EQ(other->event_fd(), device_->event_fd());
  EXPECT_EQ(PrivateFd::Spare(), spare);
}

TEST_F(Verbs, NothingIsMappedOrGranted) {
  const TestEnd end(device_);
  EXPECT_FALSE(end.pd->TakeGrant());
  EXPECT_FALSE(
      end.pd->MapRemote(end.shared->remote_address(), end.shared->rkey(), 1));
}

}  // namespace
}  // namespace smcsock::wr
