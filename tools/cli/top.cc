// smcctl top

#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/clock.h"
#include "tools/cli/commands.h"
#include "tools/cli/counters.h"
#include "tools/cli/explain.h"
#include "tools/cli/json.h"
#include "tools/cli/listing.h"
#include "tools/cli/names.h"
#include "tools/cli/rates.h"

namespace smcsock::cli {
namespace {

volatile std::sig_atomic_t quit = 0;

// Has the whole terminal, and gives it back as it was.
class Screen {
 public:
  Screen() {
    for (const int number : {SIGINT, SIGTERM, SIGQUIT, SIGHUP}) {
      std::signal(number, [](int) { quit = 1; });
    }
    tcgetattr(STDIN_FILENO, &saved_);
    termios keys = saved_;
    keys.c_lflag &= ~(ICANON | ECHO);
    keys.c_cc[VSUSP] = _POSIX_VDISABLE;  // It would leave the screen ours.
    tcsetattr(STDIN_FILENO, TCSANOW, &keys);
    std::fputs("\033[?1049h\033[?25l\033[?7l", stdout);
    Show("Measuring...");
  }
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen() {
    std::fputs("\033[?7h\033[?25h\033[?1049l", stdout);
    std::fflush(stdout);
    tcsetattr(STDIN_FILENO, TCSANOW, &saved_);
  }

  // Shows the lines that fit.
  static void Show(const std::string& frame) {
    winsize window{};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
    int room = window.ws_row > 0 ? window.ws_row : 24;
    std::string out = "\033[H";
    for (const absl::string_view line : absl::StrSplit(frame, '\n')) {
      if (--room == 0) break;
      absl::StrAppend(&out, "\033[K", line, "\n");
    }
    std::printf("%s\033[Jq quits", out.c_str());
    std::fflush(stdout);
  }

 private:
  termios saved_{};
};

void WaitUntil(Nanos deadline, bool read_keys) {
  for (Nanos now; !quit && (now = Now()) < deadline;) {
    pollfd input{.fd = read_keys ? STDIN_FILENO : -1, .events = POLLIN};
    const timespec timeout = ToTimespec(deadline - now);
    char key = 0;
    if (ppoll(&input, 1, &timeout, nullptr) > 0 &&
        (read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == 'Q')) {
      quit = 1;
    }
  }
}

std::string RateText(uint64_t rate) { return SizeText(rate) + "/s"; }

uint64_t Sum(const ReasonCounts& counts) {
  uint64_t sum = 0;
  for (const auto& [name, entry] : counts) sum += entry.count;
  return sum;
}

std::string Summary(const Snapshot& before, const Snapshot& after,
                    std::span<const Rate> rates, double seconds) {
  const Stats then(before.processes);
  const Stats now(after.processes);
  // A total falls when a process ends.
  const auto per_second = [seconds](uint64_t earlier, uint64_t later) {
    return static_cast<double>(later - std::min(earlier, later)) / seconds;
  };
  const auto of = [&](uint64_t state::Header::* counter) {
    return per_second(then.totals.*counter, now.totals.*counter);
  };
  std::map<state::Mode, uint64_t> sent;
  for (const Rate& rate : rates) sent[rate.connection->state.mode] += rate.sent;

  std::string text = "Open:";
  for (const auto& [mode, open] : now.open) {
    absl::StrAppend(&text, mode == kModes.front() ? " " : ", ", open, " ",
                    ModeName(mode), " sending ", RateText(sent[mode]));
  }
  absl::StrAppendFormat(
      &text,
      "\nEach second: %.0f upgrades, %.0f hand-backs, %.0f fallbacks,\n"
      "             %.0f ring-full stalls, %.0f wake-ups, %.0f work requests\n"
      "Spinning:    %.0f%% of a core; %d of %d upgrades so far have paid for "
      "themselves\n",
      of(&state::Header::upgrades),
      per_second(Sum(then.hand_backs), Sum(now.hand_backs)),
      per_second(Sum(then.fallbacks), Sum(now.fallbacks)),
      of(&state::Header::ring_full_stalls), of(&state::Header::wakeups),
      of(&state::Header::work_requests),
      100 * of(&state::Header::spin_nanos) / kSecond, now.totals.upgrades_paid,
      now.totals.upgrades);
  return text;
}

Table RateTable(std::span<const Rate> rates) {
  Table table({{"PID", Table::kRight},
               {"COMMAND"},
               {"PORT", Table::kRight},
               {"PEER"},
               {"MODE"},
               {"SENT", Table::kRight},
               {"RECEIVED", Table::kRight}});
  for (const Rate& rate : rates) {
    table.Add({{absl::StrCat(rate.process->pid)},
               {rate.process->command},
               {absl::StrCat(rate.connection->socket.local.port)},
               {EndpointText(rate.connection->socket.peer)},
               ModeCell(rate.connection->state.mode),
               {RateText(rate.sent)},
               {RateText(rate.received)}});
  }
  return table;
}

}  // namespace

int Top(const Options& options) {
  Snapshot before = TakeSnapshot(options.filter);
  Nanos taken = Now();
  if (const int status = ReportOmissions(before); status != 0) return status;
  std::optional<Screen> screen;
  if (!options.json && options.count == 0 && isatty(STDIN_FILENO) &&
      isatty(STDOUT_FILENO)) {
    screen.emplace();
  }

  for (int64_t shown = 0; options.count == 0 || shown < options.count;
       ++shown) {
    WaitUntil(taken + static_cast<Nanos>(options.interval * kSecond),
              screen.has_value());
    if (quit) break;
    // Only the JSON has reasons.
    Snapshot after = options.json ? TakeExplainedSnapshot(options.filter)
                                  : TakeSnapshot(options.filter);
    const Nanos previous = std::exchange(taken, Now());
    const double seconds = static_cast<double>(taken - previous) / kSecond;
    const std::vector<Rate> rates = Rates(before, after, seconds);
    if (options.json) {
      PrintRatesJson(rates);
    } else {
      const std::string frame = absl::StrCat(
          Summary(before, after, rates, seconds), "\n",
          rates.empty() ? NothingToList("connections", after, options.filter)
                        : RateTable(rates).Render());
      if (screen) {
        Screen::Show(frame);
      } else {
        std::printf("%s%s", shown > 0 ? "\n" : "", frame.c_str());
      }
    }
    if (std::fflush(stdout) != 0) break;
    before = std::move(after);
  }
  return 0;
}

}  // namespace smcsock::cli
