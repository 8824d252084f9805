// smcctl's command line.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/settings.h"
#include "base/version.h"
#include "tools/bench/bench.h"
#include "tools/check/check.h"
#include "tools/cli/commands.h"
#include "tools/cli/library.h"
#include "tools/cli/probe.h"
#include "tools/cli/terminal.h"

namespace smcsock::cli {
namespace {

constexpr size_t kHelpIndent = 28;

// Wraps descriptions, which CLI11 does not.
class Help : public CLI::Formatter {
 public:
  Help() { column_width(kHelpIndent); }

  std::string make_option_desc(const CLI::Option* option) const override {
    Table paragraph(std::vector<Table::Column>(1));
    paragraph.Add({{option->get_description()}});
    return std::string(absl::StripSuffix(
        paragraph.Render(kPageWidth - kHelpIndent, /*coloured=*/false), "\n"));
  }

  std::string make_usage(const CLI::App* app, std::string name) const override {
    if (app->get_parent() == nullptr)
      return "Usage: smcctl COMMAND [OPTIONS]\n";
    if (app->get_name() != "run") return Formatter::make_usage(app, name);
    return "Usage: smcctl run [OPTIONS] [--] PROGRAM [ARGUMENT...]\n";
  }
};

// CLI11's own range check reads "010" as octal and lets "nan" through.
CLI::Validator Between(double least, double most, bool whole) {
  return {[=](std::string& text) -> std::string {
            double value = 0;
            int integer = 0;
            if (!absl::SimpleAtod(text, &value) ||
                !(value >= least && value <= most) ||
                (whole && !absl::SimpleAtoi(text, &integer))) {
              return absl::StrCat("\"", text, "\" is not a ",
                                  whole ? "whole " : "", "number from ", least,
                                  " to ", static_cast<int>(most));
            }
            text = whole ? absl::StrCat(integer) : absl::StrCat(value);
            return "";
          },
          ""};
}

// SMCSOCK_RING_SIZE becomes --ring-size, which sets the variable.
void AddSettingFlag(CLI::App& run, const SettingInfo& info) {
  const std::string word(absl::StripPrefix(info.name, "SMCSOCK_"));
  const std::string flag =
      "--" + absl::StrReplaceAll(absl::AsciiStrToLower(word), {{"_", "-"}});
  if (word == "MAP_RINGS") return;  // Only for tests.
  if (word == "SUMMARY") {
    run.add_flag_callback(
        flag, [&info] { setenv(info.name, "on", /*replace=*/1); }, info.help);
    return;
  }
  const auto set = [&info, word, flag](const std::string& typed) {
    std::string value(absl::StripAsciiWhitespace(typed));
    if ((word == "KEY_FILE" || word == "SHARED_DIR") && !value.empty()) {
      std::error_code ignored;  // The program may change its directory.
      value = std::filesystem::absolute(value, ignored);
    }
    Settings scratch;
    if (std::string_view text = value;
        text.empty() || !info.parse(text, scratch)) {
      throw CLI::ValidationError(
          absl::StrCat(flag, " takes ", info.values, ", not \"", typed, "\""));
    }
    setenv(info.name, value.c_str(), /*replace=*/1);
  };
  run.add_option_function<std::string>(
         flag, set,
         absl::StrCat(info.help, " Takes ", info.values,
                      ". Default: ", info.default_text, "."))
      ->type_name("VALUE")
      ->multi_option_policy(word.ends_with("PORTS")
                                ? CLI::MultiOptionPolicy::Join
                                : CLI::MultiOptionPolicy::TakeLast)
      ->delimiter(word.ends_with("PORTS") ? ',' : '\0');
}

class CommandLine {
 public:
  CommandLine();

  int Execute(int argc, char** argv);

 private:
  using Handler = std::function<int(const Options&)>;

  CLI::App* Add(const char* name, const char* help, Handler handler);
  CLI::App* AddListing(const char* name, const char* help, Handler handler);
  void AddCheck();
  void AddPidFilter(CLI::App* command);
  void AddPortFilter(CLI::App* command);
  void AddSwitch(const char* name, const char* help, Handler handler);
  void AddDropIn();
  int SplitOffProgram(int argc, char** argv);
  void Parse(int argc, char** argv);

  CLI::App app_{
      "Runs TCP programs over shared memory or RDMA, and shows how "
      "they fare.",
      "smcctl"};
  CLI::App* run_ = nullptr;
  Options options_;
  check::Options check_;
  std::map<std::string, Handler> handlers_;
};

CLI::App* CommandLine::Add(const char* name, const char* help,
                           Handler handler) {
  handlers_[name] = std::move(handler);
  return app_.add_subcommand(name, help)->group("Commands");
}

CLI::App* CommandLine::AddListing(const char* name, const char* help,
                                  Handler handler) {
  CLI::App* command = Add(name, help, std::move(handler));
  command->add_flag("--json", options_.json, "Print JSON");
  return command;
}

void CommandLine::AddPidFilter(CLI::App* command) {
  constexpr int kHighestPid = 1 << 22;
  command->add_option("-p,--pid", options_.filter.pids, "Only these processes")
      ->delimiter(',')
      ->type_name("PID")
      ->transform(Between(1, kHighestPid, /*whole=*/true));
}

void CommandLine::AddPortFilter(CLI::App* command) {
  command
      ->add_option("--port", options_.filter.ports,
                   "Only connections with one of these ports at either end")
      ->delimiter(',')
      ->type_name("PORT")
      ->transform(Between(1, UINT16_MAX, /*whole=*/true));
}

void CommandLine::AddCheck() {
  CLI::App* command =
      Add("check", "Check and measure the path between two hosts",
          [this](const Options&) { return check::Main(check_); });
  command
      ->add_option("ADDRESS", check_.address,
                   "That of the server's RDMA port. Give it at both ends.")
      ->type_name("")
      ->required();
  command->add_flag("-l,--listen", check_.listen,
                    "Be the server, which starts first");
  command->add_option("--port", check_.port, "The TCP port. Default: 7609.")
      ->type_name("PORT")
      ->transform(Between(1, UINT16_MAX, /*whole=*/true));
  command
      ->add_option("--seconds", check_.seconds,
                   "The length of each measurement, at the client. Default: 1.")
      ->type_name("SECONDS")
      ->transform(Between(0.01, 3600, /*whole=*/false));
  command
      ->add_option("--timeout", check_.timeout,
                   "How long connecting and upgrading may take. Default: 15.")
      ->type_name("SECONDS")
      ->transform(Between(1, 3600, /*whole=*/false));
}

void CommandLine::AddSwitch(const char* name, const char* help,
                            Handler handler) {
  CLI::App* command = Add(name, help, handler);
  AddPidFilter(command);
  AddPortFilter(command);
  CLI::Option* all = command->add_flag("--all")
                         ->description("Every process that runs now")
                         ->excludes("--pid")
                         ->excludes("--port")
                         ->disable_flag_override();
  command->callback([this, all] {
    if (options_.filter.empty() && all->empty()) {
      throw CLI::RequiredError("One of --pid, --port and --all");
    }
  });
}

void CommandLine::AddDropIn() {
  CLI::App* command =
      Add("drop-in", "Print or write what a systemd service needs", DropIn);
  command->add_option("UNIT", options_.unit, "The service")
      ->required()
      ->type_name("");
  command->add_flag("--write", options_.write, "Write the files");
  command->add_flag("--remove", options_.remove, "Undo --write")
      ->excludes("--write");
  for (const SettingInfo& info : SettingsTable())
    AddSettingFlag(*command, info);
}

CommandLine::CommandLine() {
  app_.formatter(std::make_shared<Help>());
  app_.set_help_flag("-h,--help", "Print this help");
  app_.set_version_flag("-V,--version", absl::StrCat("smcctl ", kVersion),
                        "Print the version");
  app_.require_subcommand(0, 1);

  run_ = Add("run", "Run a program accelerated", Run);
  for (const SettingInfo& info : SettingsTable()) AddSettingFlag(*run_, info);

  CLI::App* command = AddListing(
      "connections",
      "Which connections are accelerated, and why others are not", Connections);
  AddPidFilter(command);
  AddPortFilter(command);
  command->add_flag("-v,--verbose", options_.verbose,
                    "Add the remedy for each reason");

  command =
      AddListing("linkgroups", "Link groups and their queue pairs", LinkGroups);
  AddPidFilter(command);
  command->add_flag("-v,--verbose", options_.verbose,
                    "Add every queue pair attribute, and the rings");

  AddListing("devices", "RDMA devices, and the shared-memory device", Devices);

  command = AddListing("stats", "Counters of the running processes", ShowStats);
  AddPidFilter(command);
  command
      ->add_flag("--prometheus", options_.prometheus,
                 "Print Prometheus metrics")
      ->excludes("--json");
  command
      ->add_option_function<std::string>(
          "--listen",
          [this](const std::string& text) {
            options_.listen = ParseListenAddress(text);
            if (options_.listen) return;
            throw CLI::ValidationError(absl::StrCat(
                "--listen takes PORT or HOST:PORT, not \"", text, "\""));
          },
          "Serve them over HTTP at [HOST:]PORT. The host defaults to "
          "127.0.0.1.")
      ->type_name("ADDRESS")
      ->needs("--prometheus");

  command = AddListing("top", "Live rates for each connection", Top);
  AddPidFilter(command);
  AddPortFilter(command);
  command
      ->add_option("-d,--interval", options_.interval,
                   "The time between samples. Default: 1.")
      ->type_name("SECONDS")
      ->transform(Between(0.05, 3600, /*whole=*/false));
  command
      ->add_option("-n,--count", options_.count,
                   "Print this many samples, then exit")
      ->type_name("N")
      ->transform(Between(1, INT32_MAX, /*whole=*/true));

  AddSwitch("pause", "Move connections to TCP, and keep new ones there", Pause);
  AddSwitch("resume", "Let paused connections be accelerated again", Resume);
  AddDropIn();

  AddListing("doctor", "Check that smcsock works here", Doctor);
  AddCheck();
  AddListing("settings", "The SMCSOCK_* environment variables", ShowSettings);

  command = Add("keygen", "Write the key that hosts share for RDMA", Keygen);
  command
      ->add_option("FILE", options_.path,
                   "Default: SMCSOCK_KEY_FILE, else ~/.config/smcsock/key.")
      ->type_name("");
  command->add_flag("-f,--force", options_.force, "Replace an existing key");

  // Only for the help: Dispatch() routes it.
  Add("bench", "Measure smcsock beside TCP", nullptr);

  app_.footer("`smcctl COMMAND --help` describes a command.");
  for (CLI::App* each : app_.get_subcommands({})) each->footer("");
}

// Keeps a program's arguments from CLI11, which would rewrite those such as
// "[a,b]". Returns how many words are left to parse.
int CommandLine::SplitOffProgram(int argc, char** argv) {
  int ours = 2;
  while (ours < argc && argv[ours][0] == '-' &&
         std::strcmp(argv[ours], "--") != 0) {
    const CLI::Option* option = run_->get_option_no_throw(argv[ours]);
    ours += option != nullptr && option->get_expected_min() > 0 ? 2 : 1;
  }
  if (ours >= argc) return argc;
  const int first = std::strcmp(argv[ours], "--") == 0 ? ours + 1 : ours;
  options_.program.assign(argv + first, argv + argc);
  return ours;
}

void CommandLine::Parse(int argc, char** argv) {
  const std::string name = argc > 1 ? argv[1] : "";
  if (!name.starts_with('-') && !handlers_.contains(name)) {
    throw CLI::ValidationError(absl::StrCat("\"", name, "\" is not a command"));
  }
  app_.parse(name == "run" ? SplitOffProgram(argc, argv) : argc, argv);
  if (name.starts_with('-'))
    throw CLI::ValidationError("A command must come first");
  if (*run_ && options_.program.empty()) {
    throw CLI::RequiredError("A program to run");
  }
}

int CommandLine::Execute(int argc, char** argv) {
  if (argc < 2) {
    Warn("A command is required");
    std::fputs(app_.help().c_str(), stderr);
    return kUsageError;
  }
  try {
    Parse(argc, argv);
  } catch (const CLI::Success& success) {
    return app_.exit(success);
  } catch (const CLI::ParseError& error) {
    Warn(error.what());
    const std::string name = argv[1];
    std::fprintf(stderr, "Try `smcctl %s--help`.\n",
                 handlers_.contains(name) ? (name + " ").c_str() : "");
    return kUsageError;
  }
  return handlers_[app_.get_subcommands().front()->get_name()](options_);
}

int Dispatch(int argc, char** argv) {
  std::string help = "--help";
  if (argc > 1 && std::strcmp(argv[1], "help") == 0) {  // `smcctl help run`
    argv[1] = help.data();
    if (argc > 2) std::swap(argv[1], argv[2]);
  }
  const std::string name = argc > 1 ? argv[1] : "";
  if (name == kProbeCommand) return ProbeMain();
  if (name == check::kTrialCommand) return check::TrialMain();
  if (name != "bench") return CommandLine().Execute(argc, argv);
  const absl::StatusOr<std::string> library = FindPreload();
  if (!library.ok()) return Fail(std::string(library.status().message()));
  return bench::Main(argc - 1, argv + 1, *library);
}

}  // namespace
}  // namespace smcsock::cli

int main(int argc, char** argv) {
  namespace cli = smcsock::cli;
  std::setlocale(LC_CTYPE, "");
  const int status = cli::Dispatch(argc, argv);
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    return cli::Fail("cannot write to standard output");
  }
  return status;
}
