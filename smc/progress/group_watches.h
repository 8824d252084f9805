// The reactor's watches on a link group's devices and links.

#ifndef SMCSOCK_SMC_PROGRESS_GROUP_WATCHES_H_
#define SMCSOCK_SMC_PROGRESS_GROUP_WATCHES_H_

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "linkgroup/link_group.h"
#include "smc/progress/reactor.h"

namespace smcsock {

class GroupWatches {
 public:
  GroupWatches(Reactor& reactor, linkgroup::LinkGroup& group);

  // Polls the link on every solicited arrival, if it is one of the group's.
  void WatchLink(const std::shared_ptr<linkgroup::Link>& link);
  void ForgetDroppedLinks();

  // Whether the group has had a device's event, and so needs maintaining.
  bool has_news() const;
  // Gives the group those events.
  void ClearNews();

 private:
  struct LinkWatch {
    std::shared_ptr<linkgroup::Link> link;
    std::optional<Reactor::Watch> watch;
  };

  Reactor& reactor_;
  linkgroup::LinkGroup& group_;
  std::map<wr::Device*, std::shared_ptr<Reactor::Watch>> devices_;
  std::list<LinkWatch> links_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_GROUP_WATCHES_H_
