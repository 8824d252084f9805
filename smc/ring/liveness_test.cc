#include "smc/ring/liveness.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <string>
#include <utility>

namespace smcsock {
namespace {

// A process that holds a word, and calls exec when it is told to.
class Holder {
 public:
  Holder() {
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends_.data()) != 0) {
      std::abort();
    }
    pid_ = fork();
    if (pid_ == 0) Hold();
    close(ends_[1]);
    int number = -1;
    EXPECT_EQ(read(ends_[0], &number, sizeof number), ssize_t{sizeof number});
    const std::string path =
        "/proc/" + std::to_string(pid_) + "/fd/" + std::to_string(number);
    const int fd = open(path.c_str(), O_RDWR | O_CLOEXEC);
    liveness_ = PeerLiveness::Map(fd);
    close(fd);
  }
  ~Holder() {
    if (pid_ > 0) Kill();
    close(ends_[0]);
  }
  Holder(const Holder&) = delete;
  Holder& operator=(const Holder&) = delete;

  const PeerLiveness* liveness() const { return liveness_.get(); }
  void Stop() const {
    kill(pid_, SIGSTOP);
    waitpid(pid_, nullptr, WUNTRACED);
  }
  void Kill() {
    kill(pid_, SIGKILL);
    waitpid(std::exchange(pid_, 0), nullptr, 0);
  }
  // The child's end of the pair closes during the exec.
  void Exec() {
    char byte = 0;
    EXPECT_EQ(write(ends_[0], &byte, 1), 1);
    EXPECT_EQ(read(ends_[0], &byte, 1), 0);
  }

 private:
  [[noreturn]] void Hold() {
    const auto own = OwnLiveness::Create();
    const PrivateFd shared = own->Share();
    const int number = shared.get();
    char byte = 0;
    if (write(ends_[1], &number, sizeof number) > 0 &&
        read(ends_[1], &byte, 1) > 0) {
      execl("/bin/sleep", "sleep", "600", nullptr);
    }
    _exit(1);
  }

  std::array<int, 2> ends_{};
  pid_t pid_ = 0;
  std::shared_ptr<const PeerLiveness> liveness_;
};

PrivateFd Memfd(size_t size, int seals) {
  PrivateFd file =
      PrivateFd::Open([] { return memfd_create("test", MFD_ALLOW_SEALING); });
  EXPECT_TRUE(ResizeFile(file.get(), size));
  EXPECT_EQ(fcntl(file.get(), F_ADD_SEALS, seals), 0);
  return file;
}

TEST(Liveness, DeathShowsOnceTheProcessIsReaped) {
  Holder holder;
  ASSERT_NE(holder.liveness(), nullptr);
  holder.Stop();
  EXPECT_FALSE(holder.liveness()->dead());
  holder.Kill();
  EXPECT_TRUE(holder.liveness()->dead());
}

TEST(Liveness, ExecShowsAsDeath) {
  Holder holder;
  ASSERT_NE(holder.liveness(), nullptr);
  EXPECT_FALSE(holder.liveness()->dead());
  holder.Exec();
  EXPECT_TRUE(holder.liveness()->dead());
}

TEST(Liveness, OnlyTheHolderEndsIt) {
  auto own = OwnLiveness::Create();
  const auto seen = PeerLiveness::Map(own->Share().get());
  ASSERT_NE(seen, nullptr);
  const pid_t child = fork();
  if (child == 0) _exit(seen->dead() ? 1 : 0);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_FALSE(seen->dead());
  own.reset();
  EXPECT_TRUE(seen->dead());
}

// All peers share the page, so one that could change it would harm the others.
TEST(Liveness, APeerCannotChangeTheWord) {
  const auto own = OwnLiveness::Create();
  const PrivateFd file = own->Share();
  EXPECT_EQ(mmap(nullptr, kPageSize, PROT_WRITE, MAP_SHARED, file.get(), 0),
            MAP_FAILED);
  void* page = mmap(nullptr, kPageSize, PROT_READ, MAP_SHARED, file.get(), 0);
  ASSERT_NE(page, MAP_FAILED);
  EXPECT_EQ(mprotect(page, kPageSize, PROT_WRITE), -1);
  munmap(page, kPageSize);
  EXPECT_EQ(pwrite(file.get(), "dead", 4, 0), -1);
  EXPECT_EQ(ftruncate(file.get(), 0), -1);
  EXPECT_EQ(fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                      kPageSize),
            -1);
}

TEST(Liveness, RefusesAFileThatCouldFault) {
  constexpr int kBoth = F_SEAL_SHRINK | F_SEAL_FUTURE_WRITE;
  EXPECT_NE(PeerLiveness::Map(Memfd(kPageSize, kBoth).get()), nullptr);
  EXPECT_EQ(PeerLiveness::Map(Memfd(0, kBoth).get()), nullptr);
  for (const int seal : {F_SEAL_SHRINK, F_SEAL_FUTURE_WRITE}) {
    EXPECT_EQ(PeerLiveness::Map(Memfd(kPageSize, seal).get()), nullptr);
  }
  const PrivateFd device =
      PrivateFd::Open([] { return open("/dev/zero", O_RDONLY); });
  EXPECT_EQ(PeerLiveness::Map(device.get()), nullptr);
  EXPECT_EQ(PeerLiveness::Map(-1), nullptr);
}

}  // namespace
}  // namespace smcsock
