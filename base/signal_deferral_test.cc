#include "base/signal_deferral.h"

#include <csignal>

#include "gtest/gtest.h"

namespace smcsock {
namespace {

volatile sig_atomic_t handled = 0;
volatile sig_atomic_t value = 0;

// What the preload puts around an application's handler. Only SIGUSR1 restarts.
void Route(int number, siginfo_t* info, void* context) {
  if (SignalDeferral::Inside()) {
    SignalDeferral::Postpone(number, info, context,
                             /*restarts=*/number == SIGUSR1);
    return;
  }
  handled = handled + 1;
  value = info->si_value.sival_int;
}

bool Blocked(int number) {
  sigset_t mask;
  pthread_sigmask(SIG_BLOCK, nullptr, &mask);
  return sigismember(&mask, number) == 1;
}

// The parameter is an extra flag for sigaction.
class SignalDeferralTest : public testing::TestWithParam<int> {
  void SetUp() override {
#ifdef __SANITIZE_THREAD__
    GTEST_SKIP() << "TSan postpones handlers itself, with a copied context";
#endif
    handled = 0;
    struct sigaction action{};
    action.sa_sigaction = Route;
    action.sa_flags = SA_SIGINFO | GetParam();
    sigaction(SIGUSR1, &action, nullptr);
    sigaction(SIGUSR2, &action, nullptr);
  }
};

TEST_P(SignalDeferralTest, TheHandlerRunsOnceAfterTheOutermostSection) {
  {
    const SignalDeferral outer;
    {
      const SignalDeferral inner;
      pthread_sigqueue(pthread_self(), SIGUSR1, {.sival_int = 42});
    }
    EXPECT_EQ(handled, 0);
    EXPECT_TRUE(SignalDeferral::Signalled());
  }
  EXPECT_EQ(handled, 1);
  EXPECT_EQ(value, 42);
  EXPECT_FALSE(SignalDeferral::Signalled() || SignalDeferral::Inside() ||
               Blocked(SIGUSR1));
}

TEST_P(SignalDeferralTest, OneHandlerWithoutRestartInterrupts) {
  {
    const SignalDeferral deferral;
    raise(SIGUSR1);
    EXPECT_TRUE(SignalDeferral::Restarts());
    raise(SIGUSR2);
    EXPECT_FALSE(SignalDeferral::Restarts());
  }
  EXPECT_EQ(handled, 2);
  EXPECT_TRUE(SignalDeferral::Restarts());
}

TEST_P(SignalDeferralTest, ASignalCancelsTheSleepThatIsAboutToStart) {
  const SignalDeferral deferral;
  const timespec* timeout = SignalDeferral::SleepTimeout(5 * kSecond);
  EXPECT_EQ(FromTimespec(*timeout), 5 * kSecond);
  raise(SIGUSR1);
  EXPECT_EQ(FromTimespec(*timeout), 0);
  EXPECT_EQ(FromTimespec(*SignalDeferral::SleepTimeout(kNever)), 0);
}

INSTANTIATE_TEST_SUITE_P(Flags, SignalDeferralTest,
                         testing::Values(0, SA_NODEFER));

}  // namespace
}  // namespace smcsock
