#include "tools/bench/shape.h"

#include <algorithm>
#include <array>
#include <random>
#include <stdexcept>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace smcsock::bench {
namespace {

struct Field {
  const char* name;
  int Shape::* member;
  int least;
  int most;
};

constexpr auto kFields = std::to_array<Field>({
    {"life", &Shape::life, 0, 1'000'000'000},
    {"reply", &Shape::reply, 1, 1'000'000'000},
    {"gap", &Shape::gap, 0, 1'000'000},
    {"work", &Shape::work, 0, 1'000'000},
    {"clients", &Shape::clients, 1, 1000},
    {"epoll", &Shape::epoll, 0, 1},
    {"exit", &Shape::exit, 0, 1},
});

void Vary(std::vector<Shape>& grid, int Shape::* member,
          std::initializer_list<int> values) {
  for (Shape shape : std::exchange(grid, {})) {
    for (const int value : values) {
      shape.*member = value;
      grid.push_back(shape);
    }
  }
}

}  // namespace

Shape Shape::Parse(std::string_view text) {
  Shape shape;
  const std::vector<std::string> words = absl::StrSplit(
      std::string(text), absl::ByAnyChar(" ,"), absl::SkipEmpty());
  for (const std::string& word : words) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(word, absl::MaxSplits('=', 1));
    const auto* field = std::ranges::find(kFields, parts.first, &Field::name);
    if (field == kFields.end()) {
      throw std::invalid_argument(
          "'" + word +
          "': a shape has life, reply, gap, work, clients, epoll and exit");
    }
    int& value = shape.*field->member;
    if (!absl::SimpleAtoi(parts.second, &value) || value < field->least ||
        value > field->most) {
      throw std::invalid_argument(
          absl::StrCat("'", word, "': it takes a whole number from ",
                       field->least, " to ", field->most));
    }
  }
  if (shape.exit != 0 && shape.life == 0) {
    throw std::invalid_argument("'exit=1' needs a life above 0");
  }
  return shape;
}

std::string Shape::Text() const {
  std::string text = absl::StrCat("life=", life);
  for (const Field& field : kFields) {
    const int value = this->*field.member;
    if (field.member != &Shape::life && value != Shape().*field.member) {
      absl::StrAppend(&text, " ", field.name, "=", value);
    }
  }
  return text;
}

std::vector<Shape> SampleGrid(int count, uint32_t seed) {
  std::vector<Shape> grid(1);
  Vary(grid, &Shape::life, {1, 2, 5, 10, 20, 50, 100, 200, 1000});
  Vary(grid, &Shape::reply, {64, 1000, 16'000, 300'000, 1'000'000});
  Vary(grid, &Shape::gap, {0, 50, 1000});
  Vary(grid, &Shape::work, {0, 20, 200});
  Vary(grid, &Shape::clients, {1, 2, 4, 16, 32});
  Vary(grid, &Shape::epoll, {0, 1});
  // The standard fixes this engine's output, but not what std::shuffle does.
  std::mt19937 random(seed);
  const size_t size = std::min<size_t>(count, grid.size());
  for (size_t i = 0; i < size; ++i) {
    std::swap(grid[i], grid[i + random() % (grid.size() - i)]);
  }
  grid.resize(size);
  return grid;
}

}  // namespace smcsock::bench
