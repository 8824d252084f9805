// Between wr/types.h and the structures of libibverbs.

#ifndef SMCSOCK_WR_VERBS_TRANSLATE_H_
#define SMCSOCK_WR_VERBS_TRANSLATE_H_

#include <infiniband/verbs.h>

#include "wr/types.h"

namespace smcsock::wr::verbs {

// All but the address vector.
ibv_qp_attr ToNative(const QpAttr& attr, const ibv_device_attr& limits);
// `set` stands in for what the driver does not report.
QpAttr FromNative(const ibv_qp_attr& reported, const QpAttr& set);
Status FromNative(ibv_wc_status status);

inline ibv_sge ToNative(const Sge& sge) {
  return {.addr = reinterpret_cast<uintptr_t>(sge.address),
          .length = sge.length,
          .lkey = static_cast<uint32_t>(sge.lkey)};
}

// These leave out wr_id, the chain and the scatter/gather list.
inline ibv_recv_wr ToNative(const RecvWr& /*wr*/) { return {}; }
inline ibv_send_wr ToNative(const SendWr& wr) {
  ibv_send_wr native{
      .opcode = wr.opcode == Opcode::kSend ? IBV_WR_SEND : IBV_WR_RDMA_WRITE,
      .send_flags = wr.flags};
  native.wr.rdma = {.remote_addr = wr.remote_address,
                    .rkey = static_cast<uint32_t>(wr.rkey)};
  return native;
}

}  // namespace smcsock::wr::verbs

#endif  // SMCSOCK_WR_VERBS_TRANSLATE_H_
