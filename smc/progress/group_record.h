// Publishes a link group and its links for smcctl.

#ifndef SMCSOCK_SMC_PROGRESS_GROUP_RECORD_H_
#define SMCSOCK_SMC_PROGRESS_GROUP_RECORD_H_

#include <array>

#include "linkgroup/link_group.h"
#include "smc/state/layout.h"

namespace smcsock {

class GroupRecord {
 public:
  explicit GroupRecord(const state::Group& group) : description_(group) {}
  ~GroupRecord();
  GroupRecord(const GroupRecord&) = delete;
  GroupRecord& operator=(const GroupRecord&) = delete;

  // `channel` is null once it has closed. Shows at the next Update.
  void NoteChannel(const linkgroup::ControlChannel* channel, bool silent);
  // A group shows only while it has a link.
  void Update(linkgroup::LinkGroup& group);

 private:
  static void Retire(state::Link*& record);

  state::Group description_;
  state::Group* group_ = nullptr;
  std::array<state::Link*, state::kMaxLinks> links_{};
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_GROUP_RECORD_H_
