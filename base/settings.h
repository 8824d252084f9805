// The SMCSOCK_* environment variables: one table gives parsing and help.

#ifndef SMCSOCK_BASE_SETTINGS_H_
#define SMCSOCK_BASE_SETTINGS_H_

#include <array>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace smcsock {

enum class UpgradePolicy : uint8_t { kAuto, kEager, kOff };
enum class LogLevel : uint8_t { kOff, kError, kInfo, kDebug };

inline constexpr size_t kMinRingSize = size_t{16} << 10;
inline constexpr size_t kMaxRingSize = size_t{16} << 20;

struct PortList {
  struct Range {
    uint16_t first, last;
  };
  bool Contains(uint16_t port) const;

  std::array<Range, 64> ranges{};
  size_t size = 0;
};

struct Settings {
  // Whether a connection between these two ports may be upgraded.
  bool AllowsPorts(uint16_t local, uint16_t peer) const;

  UpgradePolicy upgrade = UpgradePolicy::kAuto;
  LogLevel log = LogLevel::kOff;
  size_t ring_size = 0;  // A power of two; 0 adapts to the traffic.
  size_t ring_budget = size_t{256} << 20;
  bool ring_budget_is_set = false;  // If not, a cgroup's limit may lower it.
  PortList ports;
  PortList exclude_ports;
  bool summary = false;
  bool map_rings = true;
  // $HOME at the start, since a server may clear its workers' environment.
  std::array<char, PATH_MAX - NAME_MAX> home{};
  std::array<char, PATH_MAX> key_file{};    // Empty for the default.
  std::array<char, PATH_MAX> shared_dir{};  // Empty for none.
  int64_t spin_nanos = -1;  // Negative adapts to the machine and the traffic.
  bool go = true;
  int rdma_tos = -1;  // Negative follows the resolved path.
  // Names such as "mlx5_0:1", between commas. Empty for all.
  std::array<char, 1024> rdma_devices{};
  PortList rdma_control_ports;  // Empty for any.
};

struct SettingInfo {
  // A setting that chooses what to accelerate must keep connections on TCP even
  // with a typo in it.
  enum class BadValue : uint8_t { kUsesDefault, kTurnsOff };

  const char* name;
  const char* values;  // What it takes, in words that also serve the error.
  const char* default_text;
  const char* help;
  // If `text` is bad, returns false and leaves `settings` alone. `text` then
  // starts at the part that could not be read.
  bool (*parse)(std::string_view& text, Settings& settings);
  BadValue bad_value = BadValue::kUsesDefault;
};

std::span<const SettingInfo> SettingsTable();

// One line for each bad value or unknown SMCSOCK_ name.
enum class Complaints : uint8_t { kPrint, kOmit };

// Reads a null-terminated environment. Never allocates.
void ParseSettings(const char* const* environment, Settings& settings,
                   Complaints complaints = Complaints::kPrint);

// This process's settings, read on first use. A program that has gained
// privileges by exec has the defaults.
const Settings& settings();
Settings& MutableSettingsForTest();

}  // namespace smcsock

#endif  // SMCSOCK_BASE_SETTINGS_H_
