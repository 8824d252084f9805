#include "tools/cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cwchar>
#include <numeric>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace smcsock::cli {
namespace {

constexpr size_t kGap = 2;

// Every character of the result has a width. That also keeps out the marks
// that turn the direction of the text.
std::wstring Widen(std::string_view text) {
  std::wstring wide;
  while (!text.empty()) {
    std::mbstate_t state{};
    wchar_t c = 0;
    const size_t size = std::mbrtowc(&c, text.data(), text.size(), &state);
    const bool valid = size > 0 && size <= text.size();
    wide += valid && wcwidth(c) > 0 ? c : L'?';
    text.remove_prefix(valid ? size : 1);
  }
  return wide;
}

std::string Narrow(std::wstring_view wide) {
  std::string text;
  std::mbstate_t state{};
  std::array<char, MB_LEN_MAX> bytes;
  for (const wchar_t c : wide) {
    text.append(bytes.data(), std::wcrtomb(bytes.data(), c, &state));
  }
  return text;
}

size_t Width(std::wstring_view text) {
  return wcswidth(text.data(), text.size());
}

size_t WidestWord(std::wstring_view text) {
  size_t widest = 0;
  size_t word = 0;
  for (const wchar_t c : text) {
    word = c == L' ' ? 0 : word + wcwidth(c);
    widest = std::max(widest, word);
  }
  return widest;
}

// Narrows the widest columns until all fit in `room`, but none below `least`.
void Shrink(std::vector<size_t>& widths, const std::vector<size_t>& least,
            size_t room) {
  for (size_t total = std::reduce(widths.begin(), widths.end()); total > room;
       --total) {
    size_t* widest = nullptr;
    for (size_t i = 0; i < widths.size(); ++i) {
      if (widths[i] > least[i] && (widest == nullptr || widths[i] >= *widest)) {
        widest = &widths[i];
      }
    }
    if (widest == nullptr) return;
    --*widest;
  }
}

// Takes a line off the front of `text`, at a space if there is one.
std::wstring_view TakeLine(std::wstring_view& text, size_t width) {
  size_t end = 0;
  for (size_t used = 0; end < text.size(); ++end) {
    used += wcwidth(text[end]);
    if (used > width) break;
  }
  size_t next = end;
  if (const size_t space = text.rfind(L' ', end);
      end < text.size() && space != std::wstring_view::npos) {
    end = space;
    next = space + 1;
  }
  const std::wstring_view line = text.substr(0, end);
  text.remove_prefix(next);
  return line;
}

std::string Paint(const std::string& text, Colour colour) {
  if (colour == Colour::kPlain || text.empty()) return text;
  return absl::StrCat("\033[", static_cast<int>(colour), "m", text, "\033[0m");
}

bool WantsColour() {
  const char* refused = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return isatty(STDOUT_FILENO) && (refused == nullptr || *refused == '\0') &&
         terminal != nullptr && std::string_view(terminal) != "dumb";
}

}  // namespace

std::string Printable(const std::string& text) { return Narrow(Widen(text)); }

void Warn(const std::string& message) {
  std::fflush(stdout);
  std::fprintf(stderr, "smcctl: %s\n", Printable(message).c_str());
}

int Fail(const std::string& message) {
  Warn(message);
  return 1;
}

Table::Table(std::vector<Column> columns) : columns_(std::move(columns)) {
  std::vector<Cell> header;
  header.reserve(columns_.size());
  for (const Column& column : columns_) {
    header.push_back({column.title, Colour::kBold});
    if (!column.title.empty()) header_rows_ = 1;
  }
  if (header_rows_ > 0) Add(header);
}

void Table::Add(const std::vector<Cell>& row) {
  std::vector<WideCell>& added = rows_.emplace_back();
  for (const Cell& cell : row) added.push_back({Widen(cell.text), cell.colour});
}

std::vector<size_t> Table::Widths(size_t width) const {
  std::vector<size_t> widths(columns_.size());
  std::vector<size_t> words(columns_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < widths.size(); ++i) {
      widths[i] = std::max(widths[i], Width(row[i].text));
      words[i] = std::max(words[i], WidestWord(row[i].text));
    }
  }
  const size_t room = width - std::min(width, kGap * (widths.size() - 1));
  // Prose gives way before an address is broken.
  Shrink(widths, words, room);
  // Two is the least that holds any character.
  Shrink(widths, std::vector<size_t>(widths.size(), 2), room);
  return widths;
}

std::string Table::Render(size_t width, bool coloured) const {
  const std::vector<size_t> widths = Widths(width);
  std::string out;
  std::vector<std::wstring_view> rest(widths.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < rest.size(); ++i) rest[i] = row[i].text;
    do {
      std::string line;
      for (size_t i = 0; i < rest.size(); ++i) {
        const std::wstring_view part = TakeLine(rest[i], widths[i]);
        const size_t spare = widths[i] - Width(part);
        const size_t before = columns_[i].align == kRight ? spare : 0;
        line.append(before, ' ');
        line += Paint(Narrow(part), coloured ? row[i].colour : Colour::kPlain);
        line.append(spare - before + kGap, ' ');
      }
      absl::StrAppend(&out, absl::StripTrailingAsciiWhitespace(line), "\n");
    } while (!std::ranges::all_of(rest, &std::wstring_view::empty));
  }
  return out;
}

std::string Table::Render() const {
  constexpr size_t kNarrowest = 60;
  winsize window{};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
  return Render(window.ws_col == 0
                    ? kPageWidth
                    : std::clamp<size_t>(window.ws_col, kNarrowest, kPageWidth),
                WantsColour());
}

void Table::Print() const { std::fputs(Render().c_str(), stdout); }

}  // namespace smcsock::cli
