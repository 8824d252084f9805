// Text for people. Whatever passes through here is safe for a terminal.

#ifndef SMCSOCK_TOOLS_CLI_TERMINAL_H_
#define SMCSOCK_TOOLS_CLI_TERMINAL_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace smcsock::cli {

inline constexpr size_t kPageWidth = 100;

// The numbers are the terminal's own.
enum class Colour : uint8_t {
  kPlain = 0,
  kBold = 1,
  kRed = 31,
  kGreen = 32,
  kYellow = 33,
};

// Replaces what the locale cannot show, and control characters, with '?'.
std::string Printable(const std::string& text);

// Writes "smcctl: MESSAGE" to stderr.
void Warn(const std::string& message);
// The same, and returns the exit status of a command that failed.
int Fail(const std::string& message);

struct Cell {
  std::string text;
  Colour colour = Colour::kPlain;
};

// Aligned columns. Where they do not fit, the widest wrap; nothing is cut off.
class Table {
 public:
  enum Align : uint8_t { kLeft, kRight };
  struct Column {
    std::string title;  // With no title in any column, there is no header.
    Align align = kLeft;
  };

  explicit Table(std::vector<Column> columns);

  // Takes a cell for each column.
  void Add(const std::vector<Cell>& row);
  bool empty() const { return rows_.size() == header_rows_; }

  std::string Render(size_t width, bool coloured) const;
  // For stdout: within kPageWidth, and coloured only on a terminal.
  std::string Render() const;
  void Print() const;

 private:
  struct WideCell {
    std::wstring text;
    Colour colour;
  };

  std::vector<size_t> Widths(size_t width) const;

  std::vector<Column> columns_;
  std::vector<std::vector<WideCell>> rows_;
  size_t header_rows_ = 0;
};

}  // namespace smcsock::cli

#endif  // SMCSOCK_TOOLS_CLI_TERMINAL_H_
