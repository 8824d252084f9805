// The extent of the network that a GID belongs to.

#ifndef SMCSOCK_WR_VERBS_NETWORK_H_
#define SMCSOCK_WR_VERBS_NETWORK_H_

#include "wr/types.h"

namespace smcsock::wr::verbs {

// How many leading bits of one of this host's GIDs name its network: those of
// the IP subnet on RoCE, and those of the subnet prefix on InfiniBand. All of
// them if the network cannot be told.
int NetworkBits(const Gid& gid);

}  // namespace smcsock::wr::verbs

#endif  // SMCSOCK_WR_VERBS_NETWORK_H_
