// A site's lead becomes a jump to a thunk, which runs the lead and goes on to
// GoEntry. The SYSCALL itself stays, for the calls that are of no concern to
// us: Go's profiler and tracebacks then find the thread where they expect it.

#include "smc/go/patch.h"

#include <sys/mman.h>

#include <cstring>
#include <initializer_list>

#include "base/arch.h"
#include "base/sys.h"
#include "smc/go/entry.h"

namespace smcsock::go {
namespace {

constexpr size_t kThunkSize = 64;
constexpr uint8_t kTrap = 0xcc;

class Assembler {
 public:
  explicit Assembler(uint64_t address) : next_(address) {}

  uint64_t next() const { return next_; }
  void Copy(const void* bytes, size_t size) {
    std::memcpy(reinterpret_cast<void*>(next_), bytes, size);
    next_ += size;
  }
  void Put(std::initializer_list<uint8_t> bytes) {
    Copy(bytes.begin(), bytes.size());
  }
  void Put32(uint64_t value) { Copy(&value, sizeof(uint32_t)); }
  // An instruction that ends in the distance to `target`.
  void PutRelative(std::initializer_list<uint8_t> opcode, uint64_t target) {
    Put(opcode);
    Put32(target - (next_ + sizeof(uint32_t)));
  }
  void Jump(uint64_t target) { PutRelative({0xe9}, target); }

 private:
  uint64_t next_;
};

// `entry` is where GoEntry's address is stored.
void WriteThunk(uint64_t address, const Site& site, uint64_t entry) {
  constexpr size_t kLeaAndJump = 13;
  Assembler code(address);
  code.Copy(reinterpret_cast<const void*>(site.address - site.lead), site.lead);
  const bool may_vfork = site.shape == Site::Shape::kVfork;
  // lea SYSCALL, %r11; jmp *entry
  code.PutRelative({0x4c, 0x8d, 0x1d},
                   may_vfork ? code.next() + kLeaAndJump : site.address);
  code.PutRelative({0xff, 0x25}, entry);
  if (!may_vfork) return;
  // A vfork child shares the thread's variables, and may exec or die inside the
  // library. All of the parent's later calls would then pass us by.
  code.Put({0x0f, 0x05});
  // mov %fs:0, %rcx; jrcxz past the next instruction. See IsGlibcThread.
  code.Put({0x64, 0x48, 0x8b, 0x0c, 0x25, 0, 0, 0, 0, 0xe3, 9});
  code.Put({0x64, 0xc6, 0x04, 0x25});  // movb $kOutside, %fs:state
  code.Put32(reinterpret_cast<uint64_t>(&go_thread.state) -
             reinterpret_cast<uint64_t>(__builtin_thread_pointer()));
  code.Put({static_cast<uint8_t>(Thread::State::kOutside)});
  code.Jump(site.address + kSyscallSize);
}

// Maps pages just below the program, within a jump's reach. 0 on failure.
uint64_t MapNear(const Image& image, uint64_t farthest, size_t size) {
  constexpr uint64_t kStep = 64 << 10;
  constexpr uint64_t kReach = (uint64_t{1} << 31) - kStep;
  constexpr int kTries = 32;
  uint64_t address =
      image.AddressOf(*launch::FindSegment(image.segments(), PT_LOAD));
  for (int i = 0; i < kTries && address > size + 2 * kStep; ++i) {
    address = (address - size) / kStep * kStep;
    if (farthest - address > kReach) break;
    if (sys::Call(SYS_mmap, address, size, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1,
                  0) == static_cast<int64_t>(address)) {
      return address;
    }
  }
  return 0;
}

bool Protect(uint64_t address, uint64_t size, int access) {
  const uint64_t slack = address % kPageSize;
  return sys::Call(SYS_mprotect, address - slack, size + slack, access) == 0;
}

}  // namespace

bool Patch(const Image& image, std::span<const Site> sites) {
  constexpr int kRunnable = PROT_READ | PROT_EXEC;
  const size_t size = (sites.size() + 1) * kThunkSize;
  const uint64_t page = MapNear(image, sites.back().address, size);
  if (page == 0) return false;
  const auto thunk = [page](size_t i) { return page + (i + 1) * kThunkSize; };
  const auto entry = reinterpret_cast<uint64_t>(&GoEntry);
  Assembler(page).Copy(&entry, sizeof entry);
  for (size_t i = 0; i < sites.size(); ++i)
    WriteThunk(thunk(i), sites[i], page);

  // The code stays executable meanwhile, since a security policy may let us
  // take that right away and not give it back.
  const Elf64_Phdr& segment = *image.SegmentOf(sites[0].address, kSyscallSize);
  const uint64_t text = image.AddressOf(segment);
  if (!Protect(page, size, kRunnable) ||
      !Protect(text, segment.p_filesz, kRunnable | PROT_WRITE)) {
    sys::Call(SYS_munmap, page, size);
    return false;
  }
  for (size_t i = 0; i < sites.size(); ++i) {
    Assembler code(sites[i].address - sites[i].lead);
    code.Jump(thunk(i));
    while (code.next() < sites[i].address) code.Put({kTrap});
  }
  if ((segment.p_flags & PF_W) == 0) Protect(text, segment.p_filesz, kRunnable);
  return true;
}

}  // namespace smcsock::go
