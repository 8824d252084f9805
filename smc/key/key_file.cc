#include "smc/key/key_file.h"

#include <fcntl.h>
#include <strings.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <optional>

#include "base/private_fd.h"
#include "base/settings.h"
#include "base/sys.h"

namespace smcsock::key {
namespace {

constexpr std::string_view kPathInHome = "/.config/smcsock/key";

// The caller has checked that the parts fit.
Path Join(std::string_view first, std::string_view second = {}) {
  Path path{};
  std::ranges::copy(second, std::ranges::copy(first, path.begin()).out);
  return path;
}

Loaded Invalid(const char* cause, int64_t negative_errno = 0) {
  return {.reason = Reason::kKeyInvalid,
          .cause = cause,
          .error = static_cast<int>(-negative_errno)};
}

// Takes the next word off `text`, skipping comments. Empty at the end.
std::string_view TakeWord(std::string_view& text) {
  constexpr std::string_view kBlank = " \t\r\n";
  const auto skip_to = [&text](size_t at) {
    text.remove_prefix(std::min(at, text.size()));
  };
  skip_to(text.find_first_not_of(kBlank));
  while (text.starts_with('#')) {
    skip_to(text.find_first_of("\r\n"));
    skip_to(text.find_first_not_of(kBlank));
  }
  const std::string_view word(
      text.data(), std::min(text.find_first_of(kBlank), text.size()));
  skip_to(word.size());
  return word;
}

template <typename T>
std::optional<T> ToNumber(std::string_view word, int base) {
  T value{};
  const char* const last = word.data() + word.size();
  const auto [end, error] = std::from_chars(word.data(), last, value, base);
  if (error != std::errc() || end != last) return std::nullopt;
  return value;
}

Loaded ParseDigits(std::string_view digits) {
  Loaded loaded;
  if (digits.size() != 2 * loaded.key.size()) {
    return Invalid("is damaged: the key is not 64 digits long");
  }
  for (size_t i = 0; i < loaded.key.size(); ++i) {
    const auto byte = ToNumber<uint8_t>({&digits[2 * i], 2}, 16);
    if (!byte) return Invalid("is damaged: the key is not hexadecimal");
    loaded.key[i] = *byte;
  }
  return loaded;
}

std::optional<Loaded> Refusal(int64_t result, const struct stat& status) {
  if (result == -ENOENT || result == -ENOTDIR) {
    return Loaded{.reason = Reason::kNoKey, .cause = "does not exist"};
  }
  if (result < 0) return Invalid("cannot be read", result);
  if (!S_ISREG(status.st_mode)) return Invalid("is not a regular file");
  if (!IsPrivate(status.st_uid, status.st_mode)) {
    return Loaded{.reason = Reason::kKeyUnsafe,
                  .cause =
                      "is open to other users: it needs mode 0600, or 0640 "
                      "with root as its owner"};
  }
  return std::nullopt;
}

}  // namespace

bool IsPrivate(uid_t owner, mode_t mode) {
  const mode_t allowed = owner == 0 ? S_IRGRP : 0;
  return (mode & (S_IRWXG | S_IRWXO) & ~allowed) == 0;
}

Path PathToWrite() {
  if (settings().key_file[0] != '\0') return settings().key_file;
  const char* const home = settings().home.data();
  return home[0] == '/' ? Join(home, kPathInHome) : Join(kSystemPath);
}

Path PathToRead() {
  const Path path = PathToWrite();
  struct stat status{};
  // lstat, so that a dangling link is reported and not passed over.
  if (settings().key_file[0] != '\0' ||
      sys::Stat(path.data(), &status, AT_SYMLINK_NOFOLLOW) == 0) {
    return path;
  }
  return Join(kSystemPath);
}

Loaded Parse(std::string_view text) {
  if (text.size() > kMaxFileSize) return Invalid("is too large to be a key");
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    return Invalid("was saved as UTF-16: save it as UTF-8");
  }
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) {
    text.remove_prefix(kByteOrderMark.size());
  }

  const std::string_view label = TakeWord(text);
  if (label.empty()) return Invalid("holds no key");
  if (label.size() != kLabel.size() ||
      strncasecmp(label.data(), kLabel.data(), label.size()) != 0) {
    return Invalid("is not a key file: it does not start with smcsock-key");
  }
  const unsigned version = ToNumber<unsigned>(TakeWord(text), 10).value_or(0);
  if (version == 0) return Invalid("is damaged: it has no format version");
  if (version > kFormatVersion) {
    return Invalid("has the format of a later release of smcsock");
  }
  const Loaded loaded = ParseDigits(TakeWord(text));
  if (loaded.reason == Reason::kNone && !TakeWord(text).empty()) {
    return Invalid("is damaged: more text follows the key");
  }
  return loaded;
}

Loaded Load(const char* path) {
  // Look before opening, which can have effects on a FIFO or a device.
  struct stat status{};
  int64_t result = sys::Stat(path, &status);
  if (const auto refusal = Refusal(result, status)) return *refusal;

  const PrivateFd file = PrivateFd::OpenBriefly([&] {
    return result =
               sys::Open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  });
  if (!file && (result >= 0 || result == -EMFILE || result == -ENFILE)) {
    return {.reason = Reason::kNoDescriptors,
            .cause = "cannot be read",
            .error = EMFILE};
  }
  if (file) result = sys::Call(SYS_fstat, file.get(), &status);
  if (const auto refusal = Refusal(result, status)) return *refusal;

  std::array<char, kMaxFileSize + 1> text{};
  size_t size = 0;
  do {
    result = sys::Call(SYS_read, file.get(), &text[size], text.size() - size);
    if (result > 0) size += result;
  } while ((result > 0 && size < text.size()) || result == -EINTR);
  const Loaded loaded = result < 0 ? Invalid("cannot be read", result)
                                   : Parse({text.data(), size});
  explicit_bzero(text.data(), text.size());
  return loaded;
}

}  // namespace smcsock::key
