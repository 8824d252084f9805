#include "base/settings.h"

#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <optional>
#include <utility>

#include "base/log.h"

#ifndef __SANITIZE_THREAD__
extern "C" [[gnu::weak]] void __tsan_init();
#endif

namespace smcsock {
namespace {

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kBlank = " \t\r\n\"'";
  text.remove_prefix(std::min(text.find_first_not_of(kBlank), text.size()));
  return text.substr(0, text.find_last_not_of(kBlank) + 1);
}

// Not strncasecmp, whose locale tables would cost every start four page faults.
bool Is(std::string_view text, std::string_view word) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c | ' ' : c; };
  return std::ranges::equal(text, word, {}, lower, lower);
}

template <typename T>
bool ParseWord(std::string_view text, T& out,
               std::initializer_list<std::pair<std::string_view, T>> words) {
  for (const auto& [word, value] : words) {
    if (!Is(text, word)) continue;
    out = value;
    return true;
  }
  return false;
}

bool ParseSwitch(std::string_view text, bool& out) {
  return ParseWord(text, out,
                   {{"on", true},
                    {"1", true},
                    {"yes", true},
                    {"true", true},
                    {"off", false},
                    {"0", false},
                    {"no", false},
                    {"false", false}});
}

// Takes a number off the front of `text`.
std::optional<uint64_t> TakeNumber(std::string_view& text, int base = 10) {
  uint64_t value = 0;
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc()) return std::nullopt;
  text = Trim(text.substr(end - text.data()));
  return value;
}

std::optional<size_t> ParseSize(std::string_view text, size_t least,
                                size_t most) {
  const std::optional<uint64_t> number = TakeNumber(text);
  int shift = 0;
  if (!number ||
      !ParseWord(text, shift,
                 {{"", 0},
                  {"b", 0},
                  {"k", 10},
                  {"kb", 10},
                  {"ki", 10},
                  {"kib", 10},
                  {"m", 20},
                  {"mb", 20},
                  {"mi", 20},
                  {"mib", 20},
                  {"g", 30},
                  {"gb", 30},
                  {"gi", 30},
                  {"gib", 30}}) ||
      *number > most >> shift || *number << shift < least) {
    return std::nullopt;
  }
  return *number << shift;
}

bool ParsePorts(std::string_view& text, std::string_view no_ports,
                PortList& out) {
  PortList list;
  if (Is(text, no_ports)) text = {};
  while (!text.empty()) {
    const std::string_view item = text;
    const std::optional<uint64_t> first = TakeNumber(text);
    std::optional<uint64_t> last = first;
    if (text.starts_with('-')) {
      text = Trim(text.substr(1));
      last = TakeNumber(text);
    }
    if (!first || !last || *first == 0 || *first > *last ||
        *last > UINT16_MAX || list.size == list.ranges.size()) {
      text = item;
      return false;
    }
    list.ranges[list.size++] = {static_cast<uint16_t>(*first),
                                static_cast<uint16_t>(*last)};
    if (text.starts_with(',')) text = Trim(text.substr(1));
  }
  out = list;
  return true;
}

bool ParsePolicy(std::string_view text, UpgradePolicy& out) {
  bool on = false;
  if (ParseSwitch(text, on)) text = on ? "auto" : "off";
  return ParseWord(text, out,
                   {{"auto", UpgradePolicy::kAuto},
                    {"eager", UpgradePolicy::kEager},
                    {"off", UpgradePolicy::kOff},
                    {"never", UpgradePolicy::kOff}});
}

bool ParseText(std::string_view text, std::span<char> out) {
  if (text.size() >= out.size()) return false;
  out[text.copy(out.data(), text.size())] = '\0';
  return true;
}

bool ParseSpin(std::string_view text, int64_t& out) {
  constexpr uint64_t kSecond = 1'000'000'000;
  if (bool on = false; !Is(text, "1") && ParseSwitch(text, on)) {
    text = on ? "auto" : "off";
  }
  if (ParseWord<int64_t>(text, out, {{"auto", -1}, {"off", 0}})) return true;
  const std::optional<uint64_t> number = TakeNumber(text);
  uint64_t unit = 0;
  if (!number ||
      !ParseWord<uint64_t>(text, unit,
                           {{"ns", 1},
                            {"us", 1000},
                            {"\u00b5s", 1000},
                            {"\u03bcs", 1000},
                            {"ms", 1'000'000},
                            {"s", kSecond}}) ||
      *number > kSecond / unit) {
    return false;
  }
  out = static_cast<int64_t>(*number * unit);
  return true;
}

bool ParseTos(std::string_view text, int& out) {
  if (ParseWord(text, out, {{"auto", -1}})) return true;
  const bool hex = Is(text.substr(0, 2), "0x");
  const std::optional<uint64_t> number =
      TakeNumber(text = text.substr(hex ? 2 : 0), hex ? 16 : 10);
  if (!number || *number > UINT8_MAX || !text.empty()) return false;
  out = static_cast<int>(*number);
  return true;
}

bool ParseDevices(std::string_view& text, std::span<char> out) {
  if (Is(text, "all")) text = {};
  for (std::string_view rest = text; !rest.empty();) {
    const size_t length = std::min(rest.find_first_of(", "), rest.size());
    const std::string_view item = rest.substr(0, length);
    const size_t colon = item.find(':');
    std::string_view port = colon == item.npos ? "1" : item.substr(colon + 1);
    const uint64_t number = TakeNumber(port).value_or(0);
    if (colon == 0 || number == 0 || number > UINT8_MAX || !port.empty() ||
        item.find_first_of(";/=") != item.npos) {
      text = rest;
      return false;
    }
    rest = Trim(rest.substr(std::min(length + 1, rest.size())));
  }
  if (!ParseText(text, out)) return false;
  std::ranges::replace(out, ' ', ',');
  return true;
}

constexpr const char* kPortValues =
    "up to 64 ports or ranges, such as 6379,8000-8099";

using enum SettingInfo::BadValue;
constexpr auto kTable = std::to_array<SettingInfo>({
    {"SMCSOCK_UPGRADE", "auto, eager or off", "auto",
     "When a connection leaves TCP: after a little traffic (auto), as soon as "
     "it is open (eager), or never (off).",
     [](std::string_view& text, Settings& s) {
       return ParsePolicy(text, s.upgrade);
     },
     kTurnsOff},
    {"SMCSOCK_RING_SIZE", "auto, or a size from 16KiB to 16MiB", "auto",
     "The size of each ring that this process writes to, rounded up to a power "
     "of two. With auto, rings start small and grow with the traffic.",
     [](std::string_view& text, Settings& s) {
       if (ParseWord(text, s.ring_size, {{"auto", size_t{0}}})) return true;
       const auto size = ParseSize(text, kMinRingSize, kMaxRingSize);
       if (size) s.ring_size = std::bit_ceil(*size);
       return size.has_value();
     }},
    {"SMCSOCK_RING_BUDGET", "a size from 0 to 1024GiB", "256MiB",
     "The most ring memory that one process allocates. Past it, connections "
     "stay on TCP. Unset, it is at most an eighth of the cgroup's memory "
     "limit.",
     [](std::string_view& text, Settings& s) {
       const auto size = ParseSize(text, 0, size_t{1} << 40);
       if (size) s.ring_budget = *size;
       s.ring_budget_is_set |= size.has_value();
       return size.has_value();
     }},
    {"SMCSOCK_PORTS", kPortValues, "all",
     "Accelerate only connections that have one of these ports at either end.",
     [](std::string_view& text, Settings& s) {
       return ParsePorts(text, "all", s.ports);
     },
     kTurnsOff},
    {"SMCSOCK_EXCLUDE_PORTS", kPortValues, "none",
     "Leave on TCP the connections that have one of these ports at either end.",
     [](std::string_view& text, Settings& s) {
       return ParsePorts(text, "none", s.exclude_ports);
     },
     kTurnsOff},
    {"SMCSOCK_KEY_FILE", "a path shorter than 4096 bytes",
     "~/.config/smcsock/key, else /etc/smcsock/key",
     "The key that hosts prove to each other before they use RDMA.",
     [](std::string_view& text, Settings& s) {
       return ParseText(text, s.key_file);
     }},
    {"SMCSOCK_SPIN", "auto, off, or a time up to 1s, such as 50us", "auto",
     "How long a call may spin before it sleeps. With auto, it spins only "
     "while that costs less than sleeping, and leaves the core to any task "
     "that wants it.",
     [](std::string_view& text, Settings& s) {
       return ParseSpin(text, s.spin_nanos);
     }},
    {"SMCSOCK_SHARED_DIR", "an absolute path shorter than 4096 bytes", "none",
     "A folder that both ends mount, through which containers on one host find "
     "each other.",
     [](std::string_view& text, Settings& s) {
       return text.starts_with('/') && ParseText(text, s.shared_dir);
     }},
    {"SMCSOCK_GO", "on or off", "on", "Whether Go programs are accelerated.",
     [](std::string_view& text, Settings& s) {
       return ParseSwitch(text, s.go);
     }},
    {"SMCSOCK_RDMA_TOS", "auto, or a number from 0 to 255", "auto",
     "The traffic class of RDMA packets: the whole byte, such as 104 for DSCP "
     "26. With auto, it is that of the resolved path.",
     [](std::string_view& text, Settings& s) {
       return ParseTos(text, s.rdma_tos);
     }},
    {"SMCSOCK_RDMA_DEVICES", "devices or their ports, such as mlx5_0,mlx5_1:1",
     "all", "The RDMA devices and ports to use.",
     [](std::string_view& text, Settings& s) {
       return ParseDevices(text, s.rdma_devices);
     },
     kTurnsOff},
    {"SMCSOCK_RDMA_CONTROL_PORTS", kPortValues, "any",
     "The TCP ports that the control connection between hosts may listen on.",
     [](std::string_view& text, Settings& s) {
       return ParsePorts(text, "any", s.rdma_control_ports);
     }},
    {"SMCSOCK_LOG", "off, error, info or debug", "off",
     "What the library reports on stderr.",
     [](std::string_view& text, Settings& s) {
       bool on = false;
       if (ParseSwitch(text, on)) text = on ? "info" : "off";
       return ParseWord(text, s.log,
                        {{"off", LogLevel::kOff},
                         {"error", LogLevel::kError},
                         {"info", LogLevel::kInfo},
                         {"debug", LogLevel::kDebug}});
     }},
    {"SMCSOCK_SUMMARY", "on or off", "off",
     "At exit, say on stderr what was accelerated, and why the rest was not.",
     [](std::string_view& text, Settings& s) {
       return ParseSwitch(text, s.summary);
     }},
    {"SMCSOCK_MAP_RINGS", "on or off", "on",
     "For testing. With off, connections on one host take the slower path that "
     "RDMA takes, without writing to the peer's ring in place.",
     [](std::string_view& text, Settings& s) {
       return ParseSwitch(text, s.map_rings);
     }},
});

constinit Settings current;

// How much of the user's text to repeat in a message.
int Shown(std::string_view text, size_t most = 80) {
  return static_cast<int>(std::min(text.size(), most));
}

void ReportBadValue(const SettingInfo& info, std::string_view value,
                    std::string_view unread) {
  constexpr size_t kContext = 16;
  if (info.bad_value == kUsesDefault) {
    PrintLine("%s=%.*s is ignored: it takes %s; using %s", info.name,
              Shown(value), value.data(), info.values, info.default_text);
  } else {
    PrintLine(
        "%s=%.*s turns acceleration off: cannot read \"%.*s\"; it takes %s",
        info.name, Shown(value), value.data(), Shown(unread, kContext),
        unread.data(), info.values);
  }
}

// It sees neither our locks nor the order that bytes in a ring impose, and
// would report races in a correct program.
bool UnderThreadSanitizer() {
#ifdef __SANITIZE_THREAD__
  return false;  // Here to check the library itself.
#else
  return &__tsan_init != nullptr;
#endif
}

}  // namespace

bool PortList::Contains(uint16_t port) const {
  return std::any_of(ranges.begin(), ranges.begin() + size, [port](Range r) {
    return r.first <= port && port <= r.last;
  });
}

bool Settings::AllowsPorts(uint16_t local, uint16_t peer) const {
  return (ports.size == 0 || ports.Contains(local) || ports.Contains(peer)) &&
         !exclude_ports.Contains(local) && !exclude_ports.Contains(peer);
}

std::span<const SettingInfo> SettingsTable() { return kTable; }

void ParseSettings(const char* const* environment, Settings& settings,
                   Complaints complaints) {
  const bool complains = complaints == Complaints::kPrint;
  bool off = false;
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    constexpr std::string_view kPrefix = "SMCSOCK_";
    const std::string_view entry = *environment;
    if (!Is(entry.substr(0, kPrefix.size()), kPrefix)) continue;
    const std::string_view name = entry.substr(0, entry.find('='));
    const std::string_view value =
        Trim(entry.substr(std::min(name.size() + 1, entry.size())));
    const auto* info = std::ranges::find_if(
        kTable, [name](const SettingInfo& row) { return Is(name, row.name); });
    if (info == kTable.end()) {
      if (!complains) continue;
      PrintLine("%.*s is not a setting; `smcctl settings` lists them",
                Shown(name), name.data());
    } else if (std::string_view unread = value;
               !value.empty() && !info->parse(unread, settings)) {
      if (complains) ReportBadValue(*info, value, unread);
      off |= info->bad_value == kTurnsOff;
    }
  }
  // This comes last, so that no later variable undoes it.
  if (off) settings.upgrade = UpgradePolicy::kOff;
}

Settings& MutableSettingsForTest() {
  settings();
  return current;
}

const Settings& settings() {
  // No lock: a fork or a signal must never find one held. The preload reads
  // the settings before there is a second thread. `environ` is null only while
  // libc itself is starting.
  static constinit std::atomic<bool> parsed{false};
  if (!parsed.load(std::memory_order_acquire) && environ != nullptr &&
      !parsed.exchange(true)) [[unlikely]] {
    if (UnderThreadSanitizer()) current.upgrade = UpgradePolicy::kOff;
    // The caller of a set-user-ID program must not choose its key or its log.
    if (getauxval(AT_SECURE) == 0) ParseSettings(environ, current);
    const char* const home = secure_getenv("HOME");
    if (home != nullptr && std::strlen(home) < current.home.size()) {
      std::string_view(home).copy(current.home.data(), current.home.size());
    }
  }
  return current;
}

}  // namespace smcsock
