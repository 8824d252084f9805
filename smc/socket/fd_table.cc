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
  Leaf* leaf = fd < kLeafSize ? &first_leaf_ : leaves_[fd / kLeafSize].load();
  if (leaf == nullptr) leaves_[fd / kLeafSize] = leaf = new Leaf{};
  if (fd >= end_) end_ = fd + 1;
  (*leaf)[fd % kLeafSize].store(tracked, std::memory_order_release);
}

}  // namespace smcsock
