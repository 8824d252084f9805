// The messages, byte for byte. CLC, LLC and CDC are laid out as Linux's SMC-R
// version 1 has them.

#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/escaping.h"
#include "base/settings.h"
#include "linkgroup/llc.h"
#include "smc/protocol/cdc.h"
#include "smc/protocol/clc.h"
#include "smc/protocol/notice.h"

namespace smcsock {
namespace {

using linkgroup::Llc;

constexpr wr::Address kAddress{
    {0xa0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 0xaf},
    {0xb0, 1, 2, 3, 4, 0xb5}};
constexpr wr::QpIdentity kQp{kAddress, wr::Qpn{0x112233}, wr::Psn(0x445566),
                             wr::Mtu::k1024};
constexpr const char* kGid = "a00102030405060708090a0b0c0d0eaf";
constexpr const char* kMac = "b001020304b5";
constexpr const char* kSmcr = "e2d4c3d9";
constexpr Clc kAccept{.type = Clc::Type::kAccept,
                      .peer_id = 0x0102030405060708,
                      .qp = kQp,
                      .first_contact = true,
                      .rkey = wr::Rkey{0xc1c2c3c4},
                      .ring_address = 0xd1d2d3d4d5d6d7d8,
                      .ring_size = 64 << 10,
                      .token = linkgroup::Token{0xe1e2e3e4}};

struct Field {
  size_t offset;
  const char* hex;
};

// Zeros, but for `fields`.
std::string Layout(size_t size, std::initializer_list<Field> fields) {
  std::string bytes(size, '\0');
  for (const Field& field : fields) {
    const std::string value = absl::HexStringToBytes(field.hex);
    bytes.replace(field.offset, value.size(), value);
  }
  return bytes;
}
std::string Text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}
Bytes View(std::string_view text) { return std::as_bytes(std::span(text)); }

std::string Wire(const Clc& clc) {
  std::array<std::byte, Clc::kMaxSize> out{};
  return Text(Bytes(out).first(clc.Encode(out)));
}
std::string Wire(const Notice& notice) { return Text(notice.Encode().bytes()); }
std::string Wire(const auto& message) { return Text(message.Encode()); }

template <typename Message>
void ExpectWire(const Message& message, const std::string& bytes) {
  EXPECT_EQ(absl::BytesToHexString(Wire(message)),
            absl::BytesToHexString(bytes));
  const std::optional<Message> decoded = Message::Decode(View(bytes));
  EXPECT_EQ(decoded ? Wire(*decoded) : "", bytes);
}

template <typename Message>
void ExpectRefused(const Message& message, std::initializer_list<Field> edits) {
  const std::string good = Wire(message);
  for (const Field& edit : edits) {
    std::string bad = good;
    bad[edit.offset] = absl::HexStringToBytes(edit.hex)[0];
    EXPECT_FALSE(Message::Decode(View(bad))) << edit.offset << ' ' << edit.hex;
  }
  for (size_t size = 0; size < good.size(); ++size) {
    EXPECT_FALSE(Message::Decode(View(good).first(size))) << size;
  }
}

TEST(ClcTest, Proposal) {
  ExpectWire(Clc{.peer_id = 9, .qp = {kAddress}}, Layout(52, {{0, kSmcr},
                                                              {4, "01003410"},
                                                              {15, "09"},
                                                              {16, kGid},
                                                              {32, kMac},
                                                              {48, kSmcr}}));
}

TEST(ClcTest, AcceptAndConfirm) {
  std::string bytes = Layout(68, {{0, kSmcr},
                                  {4, "02004418"},
                                  {8, "0102030405060708"},
                                  {16, kGid},
                                  {32, kMac},
                                  {38, "112233"},
                                  {41, "c1c2c3c4"},
                                  {45, "01"},
                                  {46, "e1e2e3e4"},
                                  {50, "23"},
                                  {52, "d1d2d3d4d5d6d7d8"},
                                  {61, "445566"},
                                  {64, kSmcr}});
  ExpectWire(kAccept, bytes);
  Clc confirm = kAccept;
  confirm.type = Clc::Type::kConfirm;
  confirm.first_contact = false;
  bytes[4] = 3;
  bytes[7] = 0x10;
  ExpectWire(confirm, bytes);
}

TEST(ClcTest, Decline) {
  ExpectWire(
      Clc{.type = Clc::Type::kDecline, .reason = Reason{5}},
      Layout(28, {{0, kSmcr}, {4, "04001c10"}, {19, "05"}, {24, kSmcr}}));
}

TEST(ClcTest, RefusesWhatIsMalformed) {
  ExpectRefused(kAccept, {{0, "00"},
                          {4, "01"},
                          {4, "05"},
                          {6, "43"},
                          {7, "20"},
                          {45, "02"},
                          {50, "20"},
                          {50, "26"},
                          {50, "b3"},
                          {67, "00"}});
  Clc no_token = kAccept;
  no_token.token = {};
  EXPECT_FALSE(Clc::Decode(View(Wire(no_token))));
}

TEST(LlcTest, LinkMessages) {
  ExpectWire(Llc{.type = Llc::Type::kConfirmLink,
                 .reply = true,
                 .link_number = 7,
                 .qp = {kAddress, kQp.qpn}},
             Layout(44, {{0, "012c0083"},
                         {4, kMac},
                         {10, kGid},
                         {26, "112233"},
                         {29, "07"},
                         {34, "02"}}));
  ExpectWire(Llc{.type = Llc::Type::kAddLink,
                 .reply = true,
                 .refused = true,
                 .link_number = 7,
                 .qp = kQp},
             Layout(44, {{0, "022c01c0"},
                         {4, kMac},
                         {12, kGid},
                         {28, "112233"},
                         {31, "07"},
                         {32, "03"},
                         {33, "445566"}}));
  ExpectWire(Llc{.type = Llc::Type::kDeleteLink,
                 .link_number = 7,
                 .reason = Llc::kPathLost},
             Layout(44, {{0, "042c0000"}, {4, "07"}, {5, "00010000"}}));
  ExpectWire(Llc{.type = Llc::Type::kDeleteLink,
                 .all_links = true,
                 .reason = Llc::kProgramEnded},
             Layout(44, {{0, "042c0060"}, {5, "00030000"}}));
  ExpectWire(Llc{.type = Llc::Type::kTestLink, .echo = kAddress.gid},
             Layout(44, {{0, "072c0000"}, {4, kGid}}));
}

TEST(LlcTest, RkeyMessages) {
  ExpectWire(
      Llc{.type = Llc::Type::kConfirmRkey,
          .reply = true,
          .refused = true,
          .rkey = kAccept.rkey,
          .address = kAccept.ring_address},
      Layout(44, {{0, "062c00a0"}, {5, "c1c2c3c4"}, {9, "d1d2d3d4d5d6d7d8"}}));
  ExpectWire(Llc{.type = Llc::Type::kDeleteRkey, .rkey = kAccept.rkey},
             Layout(44, {{0, "092c0000"}, {4, "01"}, {8, "c1c2c3c4"}}));
}

TEST(LlcTest, RefusesWhatIsMalformed) {
  ExpectRefused(Llc{.type = Llc::Type::kAddLink, .qp = kQp},
                {{0, "03"}, {1, "2b"}, {32, "00"}, {32, "06"}});
  ExpectRefused(Llc{.type = Llc::Type::kDeleteRkey}, {{4, "02"}});
}

TEST(CdcTest, Layout) {
  ExpectWire(Cdc{0x0102, kAccept.token, Cursor::At(3 * 16384 + 616, 16384),
                 Cursor::At(2 * 16384 + 15000, 16384), Coalescing::kOn, true},
             Layout(44, {{0, "fe2c0102"},
                         {4, "e1e2e3e4"},
                         {10, "0003"},
                         {12, "00000268"},
                         {18, "0002"},
                         {20, "00003a98"},
                         {26, "01"},
                         {28, "01"}}));
}

TEST(CdcTest, DistanceHoldsWhereTheWrapCountWraps) {
  constexpr int64_t kSize = kMinRingSize;
  for (const int64_t base : {2 * kSize, (kSize << 16) - 5, (kSize << 32) - 5}) {
    for (const int64_t distance : {-kSize, int64_t{0}, int64_t{10}, kSize}) {
      EXPECT_EQ(Cursor::At(base + distance, kSize).DistanceFrom(base, kSize),
                distance);
    }
  }
}

TEST(NoticeTest, Layouts) {
  ExpectWire(Notice{.id = 0x0102}, Layout(20, {{0, "10"}, {7, "010202"}}));
  ExpectWire(Notice{.type = Notice::Type::kEnding,
                    .id = 3,
                    .ending = {.start = 0, .end = 0x0404, .resent = true},
                    .reason = Reason{6}},
             Layout(44, {{0, "15"}, {8, "030106"}, {19, "01"}, {34, "0405"}}));
  ExpectWire(
      Notice{.type = Notice::Type::kRelease, .id = 3, .arrivals = 0x0405},
      Layout(20, {{0, "16"}, {8, "03"}, {18, "0405"}}));
}

TEST(NoticeTest, CarriesAClcMessageWhole) {
  const Notice notice{.type = Notice::Type::kClc,
                      .id = 3,
                      .clc = kAccept,
                      .tuple = {{kAddress.gid, 0x1234}, {{}, 0x5678}},
                      .wanted_size = 32 << 10,
                      .link_number = 2,
                      .mapped = true};
  ExpectWire(notice, Layout(48, {{0, "11"},
                                 {8, "03010201"},
                                 {12, kGid},
                                 {28, "1234"},
                                 {46, "5678"}}) +
                         Wire(kAccept));
  ExpectRefused(notice, {{9, "0b"}, {48, "00"}});
}

TEST(NoticeTest, AllowsWhatALaterReleaseMayAdd) {
  const Notice notice{.type = Notice::Type{200}, .id = 3};
  EXPECT_EQ(Notice::Decode(View(Wire(notice) + "more")).value_or(Notice{}).id,
            3U);
}

}  // namespace
}  // namespace smcsock
