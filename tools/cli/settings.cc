// smcctl settings

#include <cstdio>

#include "tools/cli/commands.h"
#include "tools/cli/environment.h"
#include "tools/cli/json.h"
#include "tools/cli/terminal.h"

namespace smcsock::cli {
namespace {

void PrintSetting(const SettingValue& setting) {
  Table table({{}, {}, {}});
  table.Add({{}, {"about"}, {setting.info.help}});
  table.Add({{}, {"takes"}, {setting.info.values}});
  table.Add({{}, {"default"}, {setting.info.default_text}});
  if (setting.value) {
    const char* outcome =
        setting.info.bad_value == SettingInfo::BadValue::kTurnsOff
            ? " (cannot be read, so acceleration is off)"
            : " (ignored)";
    table.Add({{},
               {"now"},
               setting.ignored ? Cell{*setting.value + outcome, Colour::kRed}
                               : Cell{*setting.value, Colour::kGreen}});
  }
  std::puts(setting.info.name);
  table.Print();
}

}  // namespace

int ShowSettings(const Options& options) {
  const Environment environment = ReadEnvironment();
  if (options.json) {
    PrintSettingsJson(environment.settings);
  } else {
    for (const SettingValue& setting : environment.settings) {
      if (&setting != &environment.settings.front()) std::puts("");
      PrintSetting(setting);
    }
  }
  for (const std::string& complaint : environment.complaints) Warn(complaint);
  return 0;
}

}  // namespace smcsock::cli
