#include "base/mapping.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <utility>

#include "gtest/gtest.h"

namespace smcsock {
namespace {

bool IsMapped(std::byte* page) {
  unsigned char resident = 0;
  return mincore(page, kPageSize, &resident) == 0;
}

TEST(Mapping, ItsLastOwnerUnmapsIt) {
  std::byte* page = nullptr;
  {
    Mapping owner;
    {
      Mapping first = Mapping::Anonymous(kPageSize);
      owner = std::move(first);
    }
    page = owner.data();
    EXPECT_TRUE(IsMapped(page));
  }
  EXPECT_FALSE(IsMapped(page));
  EXPECT_FALSE(Mapping::Shared(-1, kPageSize));
}

TEST(Mapping, AForkChildDoesNotGetIt) {
  const Mapping mapping = Mapping::Anonymous(kPageSize);
  EXPECT_EXIT(_exit(IsMapped(mapping.data())), testing::ExitedWithCode(0), "");
}

TEST(Mapping, BothEndsSeeASealedMemfd) {
  const PrivateFd file = SealedMemfd("test", 2 * kPageSize);
  const Mapping second_page = Mapping::Shared(file.get(), kPageSize, kPageSize);
  const Mapping whole = Mapping::Untrusted(file.get(), 2 * kPageSize);
  ASSERT_TRUE(second_page && whole);
  second_page.bytes()[1] = std::byte{7};
  EXPECT_EQ(whole.bytes()[kPageSize + 1], std::byte{7});
  EXPECT_FALSE(ResizeFile(file.get(), kPageSize));
  EXPECT_FALSE(ResizeFile(file.get(), 3 * kPageSize));
}

TEST(Mapping, RefusesWhatCouldFault) {
  const PrivateFd small = SealedMemfd("test", kPageSize);
  EXPECT_FALSE(Mapping::Untrusted(small.get(), kPageSize + 1));
  const PrivateFd unsealed =
      PrivateFd::Open([] { return memfd_create("test", MFD_ALLOW_SEALING); });
  ASSERT_TRUE(ResizeFile(unsealed.get(), kPageSize));
  EXPECT_FALSE(Mapping::Untrusted(unsealed.get(), kPageSize));
  EXPECT_FALSE(Mapping::Untrusted(-1, kPageSize));
}

TEST(Mapping, AFileSizeLimitIsAFailureNotASignal) {
  const auto child = [] {
    const rlimit limit{kPageSize, kPageSize};
    setrlimit(RLIMIT_FSIZE, &limit);
    _exit(SealedMemfd("test", 2 * kPageSize) ? 1 : 0);
  };
  EXPECT_EXIT(child(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace smcsock
