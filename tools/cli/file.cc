#include "tools/cli/file.h"

#include <dirent.h>
#include <fcntl.h>

#include <algorithm>
#include <array>
#include <climits>

#include "absl/strings/numbers.h"

namespace smcsock::cli {

std::string File::ReadAt(size_t offset, size_t size) const {
  std::string bytes(size, '\0');
  bytes.resize(std::max<ssize_t>(
      pread(fd_, bytes.data(), size, static_cast<off_t>(offset)), 0));
  return bytes;
}

std::string File::ReadToEnd() const {
  std::string text;
  std::array<char, 65536> buffer;
  for (ssize_t n; (n = read(fd_, buffer.data(), buffer.size())) > 0;) {
    text.append(buffer.data(), n);
  }
  return text;
}

std::string ReadFile(const std::string& path) {
  const File file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return file ? file.ReadToEnd() : "";
}

std::string ReadLink(const std::string& path) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = readlink(path.c_str(), target.data(), target.size());
  return {target.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

std::vector<int> ListNumbers(const std::string& directory) {
  std::vector<int> numbers;
  DIR* stream = opendir(directory.c_str());
  if (stream == nullptr) return numbers;
  while (const dirent* entry = readdir(stream)) {
    int number = 0;
    if (absl::SimpleAtoi(entry->d_name, &number)) numbers.push_back(number);
  }
  closedir(stream);
  std::ranges::sort(numbers);
  return numbers;
}

}  // namespace smcsock::cli
