#include "tools/cli/pause_switch.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstring>
#include <optional>
#include <vector>

#include "tools/cli/process_files.h"

namespace smcsock::cli {
namespace {

using Status = PauseSwitch::Status;

// Far more than the library's data.
constexpr uint64_t kLargestRegion = 1 << 20;

bool Load(const File& file, uint64_t offset, uint64_t magic,
          state::Header& header) {
  const std::string bytes = file.ReadAt(offset, sizeof header);
  if (bytes.size() != sizeof header) return false;
  std::memcpy(&header, bytes.data(), sizeof header);
  return header.magic == magic && header.version == state::kVersion;
}

}  // namespace

PauseSwitch::PauseSwitch(int pid) : status_(Status::kNoLibrary) {
  const Directory directory = FindDirectory(pid);
  directory_ = directory.path;
  if (directory.status == Directory::kDenied) {
    status_ = Status::kDenied;
  } else if (directory.status != Directory::kFound) {
    status_ = Status::kMissing;
  } else {
    const std::optional<int> fd = ListDescriptors(directory_).state;
    status_ = fd ? OpenFile(*fd) : OpenStandIn();
  }
}

Status PauseSwitch::OpenFile(int fd) {
  file_ = OpenMemfd(directory_, fd, O_RDWR).file;
  return Load(file_, 0, state::kMagic, header_) ? Status::kReady
                                                : Status::kOtherRelease;
}

// The descriptor stays with the memory that it was opened on, so that an exec
// cannot come between the search and a write.
Status PauseSwitch::OpenStandIn() {
  const std::vector<Region> regions = ReadRegions(directory_);
  // A linker, say, maps the library without running it.
  if (std::ranges::none_of(regions, [](const Region& region) {
        return region.is_library() && region.permissions == "r-xp";
      })) {
    return Status::kNoLibrary;
  }
  file_ = File(open((directory_ + "/mem").c_str(), O_RDWR | O_CLOEXEC));
  if (!file_) {
    return errno == EACCES || errno == EPERM ? Status::kMemoryDenied
                                             : Status::kMissing;
  }
  for (const Region& region : regions) {
    if (!region.is_library() || region.permissions != "rw-p") continue;
    const std::string bytes =
        file_.ReadAt(region.start, std::min(region.size, kLargestRegion));
    for (size_t at = 0; at + sizeof header_ <= bytes.size();
         at += alignof(state::Header)) {
      offset_ = region.start + at;
      if (std::memcmp(&bytes[at], &state::kStandInMagic,
                      sizeof header_.magic) == 0 &&
          Load(file_, offset_, state::kStandInMagic, header_)) {
        return Status::kReady;
      }
    }
  }
  return Status::kOtherRelease;
}

bool PauseSwitch::Write(state::Pause pause) {
  const auto write = [&] {
    return pwrite(
               file_.fd(), &pause, sizeof pause,
               static_cast<off_t>(offset_ + offsetof(state::Header, pause))) ==
           sizeof pause;
  };
  // Whoever sees the new generation must see all of the new choice.
  pause.generation = header_.pause.generation;
  if (!write()) return false;
  pause.generation = std::max(pause.generation + 1, 1U);
  header_.pause = pause;
  return write();
}

void PauseSwitch::Ring() const {
  if (header_.pause_bell != 0) TouchPipe(directory_, header_.pause_bell);
}

}  // namespace smcsock::cli
