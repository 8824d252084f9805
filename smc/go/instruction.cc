#include "smc/go/instruction.h"

#include <algorithm>
#include <string_view>

namespace smcsock::go {
namespace {

using Kind = Instruction::Kind;

// What follows each opcode, sixteen to a row.
//   .  nothing           m  ModRM              j, J  a distance of 1 or 4 bytes
//   b  1 byte            B  ModRM, then b      g, G  B or Z for TEST, else m
//   z  2 or 4 bytes      Z  ModRM, then z      v     2, 4 or 8 bytes
//   w  2 bytes           p  it is a prefix     x     unknown, or an escape
constexpr std::string_view kOneByte =
    "mmmmbzxxmmmmbzxx"
    "mmmmbzxxmmmmbzxx"
    "mmmmbzpxmmmmbzpx"
    "mmmmbzpxmmmmbzpx"
    "pppppppppppppppp"
    "................"
    "xxxmppppzZbB...."
    "jjjjjjjjjjjjjjjj"
    "BZxBmmmmmmmmmmmm"
    "..........x....."
    "xxxx....bz......"
    "bbbbbbbbvvvvvvvv"
    "BBw.xxBZx.w..bx."
    "mmmmxxx.mmmmmmmm"
    "jjjjbbbbJJxj...."
    "p.pp..gG......mm";
constexpr std::string_view kAfter0F =
    "mmmmx.....x.xmxx"
    "mmmmmmmmmmmmmmmm"
    "mmmmxxxxmmmmmmmm"
    ".....xxxxxxxxxxx"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "BBBBmmm.xxmmmmmm"
    "JJJJJJJJJJJJJJJJ"
    "mmmmmmmmmmmmmmmm"
    "...mBmxx...mBmmm"
    "mmmmmmmmmmBmmmmm"
    "mmBmBBBm........"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm";
static_assert(kOneByte.size() == 256 && kAfter0F.size() == 256);

constexpr size_t kLongest = 15;

// The opcode maps, as VEX numbers them.
enum Map : uint8_t { kPlain, k0F, k0F38, k0F3A };

class Decoder {
 public:
  explicit Decoder(Code code)
      : code_(code.first(std::min(code.size(), kLongest))) {}

  std::optional<Instruction> Run() {
    const char form = ReadOpcode();
    if (form == 'x') return std::nullopt;
    if (std::string_view("mBZgG").find(form) != std::string_view::npos) {
      ReadModRm();
    }
    const size_t operand = size_;
    size_ += OperandSize(form);
    // These are AMD's XOP, XBEGIN, and a jump on which the vendors differ.
    if (size_ > code_.size() || (Is(kPlain, 0x8f) && group_ != 0) ||
        (Is(kPlain, 0xc7) && group_ != 0) ||
        (form == 'J' && narrow_ && !wide_)) {
      return std::nullopt;
    }
    if (form == 'j')
      return Result(Kind::kBranch, *Load<int8_t>(code_, operand));
    if (form == 'J') {
      return Result(Kind::kBranch, *Load<int32_t>(code_, operand));
    }
    if (Is(k0F, 0x05)) return Result(Kind::kSyscall);
    if (Is(k0F, 0x34) || (Is(kPlain, 0xcd) && code_[operand] == 0x80)) {
      return Result(Kind::kOldSyscall);
    }
    const bool jumps = Is(kPlain, 0xff) && (group_ == 4 || group_ == 5);
    return Result(jumps ? Kind::kIndirectJump : Kind::kPlain);
  }

 private:
  // Past the end it gives zeros, and Run notices afterwards.
  uint8_t Next() { return Load<uint8_t>(code_, size_++).value_or(0); }
  bool Is(Map map, uint8_t opcode) const {
    return map_ == map && opcode_ == opcode;
  }
  Instruction Result(Kind kind, int32_t distance = 0) const {
    return {size_, kind, distance};
  }

  // Returns its letter in the tables.
  char ReadOpcode() {
    for (opcode_ = Next(); kOneByte[opcode_] == 'p'; opcode_ = Next()) {
      narrow_ |= opcode_ == 0x66;
      // A REX prefix counts only if it is the last.
      wide_ = (opcode_ & 0xf8) == 0x48;
    }
    switch (opcode_) {
      case 0x0f:
        opcode_ = Next();
        map_ = opcode_ == 0x38 ? k0F38 : opcode_ == 0x3a ? k0F3A : k0F;
        if (map_ == k0F) return kAfter0F[opcode_];
        break;
      case 0xc5:  // VEX of two bytes.
        map_ = k0F;
        size_ += 1;
        break;
      case 0xc4:  // VEX of three bytes.
        map_ = Next() & 0x1f;
        size_ += 1;
        break;
      case 0x62:  // EVEX.
        map_ = Next() & 0x0f;
        size_ += 2;
        break;
      default:
        return kOneByte[opcode_];
    }
    opcode_ = Next();
    if (map_ != k0F) return map_ == k0F38 ? 'm' : map_ == k0F3A ? 'B' : 'x';
    const char form = kAfter0F[opcode_];
    if (opcode_ == 0x78 || opcode_ == 0x79) return 'm';
    return form == 'm' || form == 'B' || opcode_ == 0x77 ? form : 'x';
  }

  void ReadModRm() {
    const uint8_t byte = Next();
    const int mode = byte >> 6;
    group_ = byte >> 3 & 7;
    if (mode == 3) return;
    const int base = (byte & 7) == 4 ? Next() & 7 : byte & 7;
    size_ += mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0;
  }

  size_t OperandSize(char form) const {
    const size_t word = narrow_ && !wide_ ? 2 : 4;
    switch (form) {
      case 'b':
      case 'B':
      case 'j':
        return 1;
      case 'w':
        return 2;
      case 'J':
        return 4;
      case 'z':
      case 'Z':
        return word;
      case 'v':
        return wide_ ? 8 : word;
      case 'g':
        return group_ < 2 ? 1 : 0;
      case 'G':
        return group_ < 2 ? word : 0;
      default:
        return 0;
    }
  }

  Code code_;
  size_t size_ = 0;
  uint8_t map_ = kPlain;
  uint8_t opcode_ = 0;
  int group_ = 0;  // ModRM's middle field.
  bool narrow_ = false;
  bool wide_ = false;
};

}  // namespace

std::optional<Instruction> Decode(Code code) { return Decoder(code).Run(); }

}  // namespace smcsock::go
