#include "wr/verbs/translate.h"

#include <algorithm>

namespace smcsock::wr::verbs {
namespace {

template <auto kOurs, auto kTheirs>
constexpr bool kSame = static_cast<int>(kOurs) == static_cast<int>(kTheirs);

static_assert(kSame<kSignaled, IBV_SEND_SIGNALED> &&
              kSame<kSolicited, IBV_SEND_SOLICITED> &&
              kSame<kInline, IBV_SEND_INLINE>);
static_assert(kSame<kLocalWrite, IBV_ACCESS_LOCAL_WRITE> &&
              kSame<kRemoteWrite, IBV_ACCESS_REMOTE_WRITE>);
static_assert(kSame<Mtu::k256, IBV_MTU_256> && kSame<Mtu::k4096, IBV_MTU_4096>);
static_assert(kSame<QpState::kReset, IBV_QPS_RESET> &&
              kSame<QpState::kRts, IBV_QPS_RTS> &&
              kSame<QpState::kErr, IBV_QPS_ERR>);
static_assert(kSame < kInitMask, IBV_QP_STATE | IBV_QP_PKEY_INDEX |
                                     IBV_QP_PORT | IBV_QP_ACCESS_FLAGS >);
static_assert(kSame < kRtrMask, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
                                    IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                    IBV_QP_MAX_DEST_RD_ATOMIC |
                                    IBV_QP_MIN_RNR_TIMER >);
static_assert(kSame < kRtsMask, IBV_QP_STATE | IBV_QP_TIMEOUT |
                                    IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                    IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC >);

uint8_t AtMost(uint8_t value, int limit) {
  return static_cast<uint8_t>(std::min<int>(value, limit));
}

// Drivers leave at zero what they do not report.
template <typename T, typename Reported>
void Take(T& field, Reported value) {
  if (value != 0) field = static_cast<T>(value);
}

}  // namespace

ibv_qp_attr ToNative(const QpAttr& attr, const ibv_device_attr& limits) {
  return {
      .qp_state = static_cast<ibv_qp_state>(attr.state),
      .path_mtu = static_cast<ibv_mtu>(attr.path_mtu),
      .rq_psn = attr.rq_psn.value(),
      .sq_psn = attr.sq_psn.value(),
      .dest_qp_num = static_cast<uint32_t>(attr.dest_qpn),
      .qp_access_flags = attr.access,
      .pkey_index = attr.pkey_index,
      .max_rd_atomic = AtMost(attr.max_rd_atomic, limits.max_qp_init_rd_atom),
      .max_dest_rd_atomic =
          AtMost(attr.max_dest_rd_atomic, limits.max_qp_rd_atom),
      .min_rnr_timer = attr.min_rnr_timer,
      .port_num = attr.port,
      .timeout = attr.timeout,
      .retry_cnt = attr.retry_cnt,
      .rnr_retry = attr.rnr_retry,
  };
}

QpAttr FromNative(const ibv_qp_attr& reported, const QpAttr& set) {
  QpAttr attr = set;
  // We never ask for the states between RTS and ERR.
  attr.state = reported.qp_state <= IBV_QPS_RTS
                   ? static_cast<QpState>(reported.qp_state)
                   : QpState::kErr;
  // After a reset, some drivers go on reporting the old values.
  if (attr.state >= QpState::kRtr) {
    Take(attr.path_mtu, reported.path_mtu);
    Take(attr.dest_qpn, reported.dest_qp_num);
    Take(attr.rq_psn, reported.rq_psn);
    Take(attr.min_rnr_timer, reported.min_rnr_timer);
    Take(attr.max_dest_rd_atomic, reported.max_dest_rd_atomic);
  }
  if (attr.state >= QpState::kRts) {
    Take(attr.sq_psn, reported.sq_psn);
    Take(attr.timeout, reported.timeout);
    Take(attr.retry_cnt, reported.retry_cnt);
    Take(attr.rnr_retry, reported.rnr_retry);
    Take(attr.max_rd_atomic, reported.max_rd_atomic);
  }
  return attr;
}

Status FromNative(ibv_wc_status status) {
  switch (status) {
    case IBV_WC_SUCCESS:
      return Status::kSuccess;
    case IBV_WC_LOC_LEN_ERR:
      return Status::kLocalLengthError;
    case IBV_WC_LOC_PROT_ERR:
      return Status::kLocalProtectionError;
    case IBV_WC_WR_FLUSH_ERR:
      return Status::kFlushed;
    case IBV_WC_REM_INV_REQ_ERR:
      return Status::kRemoteInvalidRequest;
    case IBV_WC_REM_ACCESS_ERR:
      return Status::kRemoteAccessError;
    case IBV_WC_RETRY_EXC_ERR:
      return Status::kRetryExceeded;
    case IBV_WC_RNR_RETRY_EXC_ERR:
      return Status::kRnrRetryExceeded;
    default:
      return Status::kOtherError;
  }
}

}  // namespace smcsock::wr::verbs
