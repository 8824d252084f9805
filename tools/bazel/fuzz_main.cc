// Stands in for libFuzzer in the ordinary build: feeds a fuzz target the files
// named as arguments, mutations of them, and random bytes, from a fixed seed.

#include <cstddef>
#include <cstdint>
#include <fstream>
#include <iostream>
#include <iterator>
#include <random>
#include <vector>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace {

using Input = std::vector<uint8_t>;

// Half are small, as types and lengths are, so that inputs get past a header.
uint8_t RandomByte(std::mt19937& random) {
  return random() % (random() % 2 == 0 ? 8 : 256);
}

Input RandomInput(std::mt19937& random) {
  Input input(random() % (size_t{2} << random() % 12));
  for (uint8_t& byte : input) byte = RandomByte(random);
  return input;
}

Input Mutate(Input input, std::mt19937& random) {
  if (random() % 4 == 0) input.resize(random() % (2 * input.size() + 1));
  for (size_t edits = random() % 8; edits > 0 && !input.empty(); --edits) {
    input[random() % input.size()] = RandomByte(random);
  }
  return input;
}

void Feed(const Input& input) {
  // An exact, non-null allocation, so that ASan sees a read past its end.
  Input exact;
  exact.reserve(input.empty() ? 1 : input.size());
  exact.assign(input.begin(), input.end());
  LLVMFuzzerTestOneInput(exact.data(), exact.size());
}

}  // namespace

int main(int argc, char** argv) {
  constexpr int kRuns = 2000;
  std::vector<Input> corpus;
  for (int i = 1; i < argc; ++i) {
    std::ifstream file(argv[i], std::ios::binary);
    if (!file) {
      std::cerr << "cannot read " << argv[i] << '\n';
      return 1;
    }
    Feed(corpus.emplace_back(std::istreambuf_iterator<char>(file),
                             std::istreambuf_iterator<char>()));
  }
  std::mt19937 random(1);
  for (int run = 0; run < kRuns; ++run) {
    Feed(corpus.empty() || run % 2 == 0
             ? RandomInput(random)
             : Mutate(corpus[random() % corpus.size()], random));
  }
  return 0;
}
