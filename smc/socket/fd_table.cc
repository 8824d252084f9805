#include "smc/socket/fd_table.h"

#include <algorithm>

namespace smcsock {

int FdTable::Next(int from) {
  for (int fd = std::max(from, 0); fd < end_; ++fd) {
    if (Get(fd) != nullptr) return fd;
  }
  return -1;
}

void FdTable::Set(int fd, Tracked* tracked) {
  std::atomic<Leaf*>& leaf = leaves_[fd / kLeafSize];
  if (leaf == nullptr) leaf = new Leaf{};
  if (fd >= end_) end_ = fd + 1;
  (*leaf)[fd % kLeafSize].store(tracked, std::memory_order_release);
}

}  // namespace smcsock
