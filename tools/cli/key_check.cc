#include "tools/cli/key_check.h"

#include <grp.h>
#include <pwd.h>
#include <sodium/crypto_auth_hmacsha256.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/settings.h"

namespace smcsock::cli {
namespace {

using enum Finding::Verdict;

// As one word for a shell, which no command takes for a flag.
std::string Quoted(std::string word) {
  if (word.starts_with('-')) word.insert(0, "./");
  const bool plain = std::ranges::all_of(word, [](char letter) {
    return absl::ascii_isalnum(letter) || std::strchr("/._-", letter);
  });
  if (plain) return word;
  return "'" + absl::StrReplaceAll(word, {{"'", "'\\''"}}) + "'";
}

std::string UserName(uid_t uid) {
  const passwd* user = getpwuid(uid);
  return user != nullptr ? user->pw_name : absl::StrCat(uid);
}

std::string GroupName(gid_t gid) {
  const group* entry = getgrgid(gid);
  return entry != nullptr ? entry->gr_name : absl::StrCat(gid);
}

// Whether somebody chose the file's group, for a service to read it by.
bool IsForItsGroup(const struct stat& status) {
  const passwd* owner = getpwuid(status.st_uid);
  return (status.st_mode & S_IRGRP) != 0 &&
         status.st_gid != (owner != nullptr ? owner->pw_gid : status.st_uid);
}

// Commands after which this user can use the key, and so can the service that
// the file is meant for.
std::string MendAccess(const std::string& path) {
  const std::string file = Quoted(path);
  const uid_t me = geteuid();
  const std::string sudo = me == 0 ? "" : "sudo ";
  struct stat status{};
  const bool seen = stat(path.c_str(), &status) == 0;
  if (seen && IsForItsGroup(status) && (me == 0 || me != status.st_uid) &&
      (me == 0 || status.st_gid == getegid() || group_member(status.st_gid))) {
    std::string close = sudo + "chmod 640 " + file;
    if (status.st_uid == 0) return close;
    return absl::StrCat(sudo, "chown root ", file, " && ", close);
  }
  if (seen && (me == 0 || me == status.st_uid)) return "chmod 600 " + file;
  if (seen && status.st_uid == 0 && !IsForItsGroup(status)) {
    return absl::StrCat(sudo, "chgrp ", Quoted(GroupName(getegid())), " ", file,
                        " && ", sudo, "chmod 640 ", file);
  }
  // The file is another service's, or lies in a folder that is closed to us.
  const std::string user = UserName(me);
  const std::string copy = Quoted(std::filesystem::absolute(
      seen ? path + "." + user : "/etc/smcsock/" + user + ".key"));
  return absl::StrCat(sudo, "install -D -m 600 -o ", Quoted(user), " ", file,
                      " ", copy, " && export SMCSOCK_KEY_FILE=", copy);
}

}  // namespace

// The messages that the handshake signs start with another byte, so this is no
// part of a proof.
std::string Fingerprint(const key::Key& key) {
  constexpr std::string_view kPurpose = "smcsock key fingerprint";
  constexpr size_t kShown = 8;
  std::array<uint8_t, crypto_auth_hmacsha256_BYTES> tag{};
  crypto_auth_hmacsha256(tag.data(),
                         reinterpret_cast<const uint8_t*>(kPurpose.data()),
                         kPurpose.size(), key.data());
  std::string text;
  for (size_t i = 0; i < kShown; i += 2) {
    absl::StrAppendFormat(&text, "%s%02x%02x", i == 0 ? "" : "-", tag[i],
                          tag[i + 1]);
  }
  return text;
}

std::string Readers(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return "nobody";
  const std::string owner = UserName(status.st_uid);
  if ((status.st_mode & S_IRGRP) == 0) return owner + " alone";
  return owner + " and the group " + GroupName(status.st_gid);
}

Finding CheckKey(bool needed) {
  const std::string path = key::PathToRead().data();
  const key::Loaded loaded = key::Load(path.c_str());
  if (loaded.reason == Reason::kNone) {
    return {"key", kOk,
            absl::StrCat(path, ", fingerprint ", Fingerprint(loaded.key),
                         ", for ", Readers(path))};
  }
  std::string detail = absl::StrCat(path, " ", loaded.cause);
  if (loaded.error != 0) {
    absl::StrAppend(&detail, ": ", std::strerror(loaded.error));
  }
  if (loaded.reason == Reason::kNoKey) {
    const bool named = settings().key_file[0] != '\0';
    if (const std::string own = key::PathToWrite().data(); own != path) {
      detail = absl::StrCat("neither ", own, " nor ", path, " exists");
    }
    return {"key", needed || named ? kFail : kNote, detail,
            "Between hosts: run `smcctl keygen` on one, and copy the key to "
            "the others."};
  }
  if (loaded.reason == Reason::kKeyUnsafe || loaded.error == EACCES) {
    return {"key", kFail, detail, MendAccess(path)};
  }
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) {
    return {"key", kFail, detail,
            "Set SMCSOCK_KEY_FILE to the key's own file."};
  }
  // A link, such as a mounted secret has, is not replaced.
  return {
      "key", kFail, detail,
      absl::StrCat("Copy the key again from a peer, or make a new one for "
                   "all hosts with `smcctl keygen --force ",
                   Quoted(std::filesystem::canonical(path, ignored)), "`.")};
}

}  // namespace smcsock::cli
