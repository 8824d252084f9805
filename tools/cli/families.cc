#include "tools/cli/families.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <string>

#include "smc/state/family_layout.h"
#include "tools/cli/file.h"
#include "tools/cli/process_files.h"

namespace smcsock::cli {
namespace {

using state::Header;

// A family that was only out of sight must not count twice when it is back.
constexpr Nanos kMemory = 3600 * kSecond;

template <typename Combine>
void Merge(Header& into, const Header& from, Combine combine) {
  for (const auto path : state::kPaths) {
    combine(into.sent.*path, from.sent.*path);
    combine(into.received.*path, from.received.*path);
  }
  combine(into.connections_opened, from.connections_opened);
  for (const auto event : state::kFamilyEvents)
    combine(into.*event, from.*event);
}

void AddTo(Header& sum, const Header& more) {
  Merge(sum, more, [](uint64_t& into, uint64_t from) { into += from; });
}

// Returns whether the bytes are a family's.
bool Parse(const std::string& bytes, Families& families) {
  state::Family family{};
  if (bytes.size() != sizeof family) return false;
  std::memcpy(&family, bytes.data(), sizeof family);
  if (family.magic != state::kFamilyMagic) return false;
  Header sum{};
  for (const state::Totals& stripe : family.stripes) {
    Header part{.connections_opened = stripe.connections_opened,
                .sent = stripe.sent,
                .received = stripe.received};
    for (size_t i = 0; i < stripe.events.size(); ++i) {
      part.*state::kFamilyEvents[i] = stripe.events[i];
    }
    AddTo(sum, part);
  }
  families[family.id] = sum;
  return true;
}

// `seen` has the inodes of the memory that has been read.
void Visit(const std::string& directory, std::set<uint64_t>& seen,
           Families& families) {
  const auto read = [&](uint64_t inode, const File& file, uint64_t offset) {
    if (Parse(file.ReadAt(offset, sizeof(state::Family)), families)) {
      seen.insert(inode);
    }
  };
  if (const std::optional<int> fd = ListDescriptors(directory).family) {
    const Memfd memfd = OpenMemfd(directory, *fd, O_RDONLY);
    if (!seen.contains(memfd.inode)) read(memfd.inode, memfd.file, 0);
    return;
  }
  for (const Region& region : ReadRegions(directory)) {
    if (region.size == state::kFamilySize && region.permissions == "rw-s" &&
        region.path == "/dev/zero (deleted)" && !seen.contains(region.inode)) {
      read(region.inode,
           File(open((directory + "/mem").c_str(), O_RDONLY | O_CLOEXEC)),
           region.start);
    }
  }
}

}  // namespace

Families ReadFamilies(const Snapshot& snapshot, const Filter& filter) {
  Families families;
  std::set<uint64_t> seen;
  for (const int pid :
       filter.pids.empty() ? ListNumbers("/proc") : filter.pids) {
    const Directory directory = FindDirectory(pid);
    if (directory.status == Directory::kFound) {
      Visit(directory.path, seen, families);
    }
  }
  // The others have not forked, or their shared memory cannot be read.
  Families alone;
  for (const Process& process : snapshot.processes) {
    const uint64_t id = process.totals.family_id;
    AddTo(alone[id != 0 ? id : process.pid], process.totals);
  }
  families.merge(alone);
  return families;
}

Header Sum(const Families& families) {
  Header sum{};
  for (const auto& [id, totals] : families) AddTo(sum, totals);
  return sum;
}

void Raise(Header& totals, const Header& least) {
  Merge(totals, least,
        [](uint64_t& into, uint64_t from) { into = std::max(into, from); });
}

Header FamilyHistory::Update(const Families& families, Nanos now) {
  for (const auto& [id, totals] : families) {
    Raise(recent_[id], totals);
    last_seen_[id] = now;
  }
  std::erase_if(last_seen_, [&](const auto& entry) {
    if (now - entry.second < kMemory) return false;
    AddTo(ended_, recent_.extract(entry.first).mapped());
    return true;
  });
  Header sum = Sum(recent_);
  AddTo(sum, ended_);
  return sum;
}

}  // namespace smcsock::cli
