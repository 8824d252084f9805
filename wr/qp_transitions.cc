#include "wr/qp_transitions.h"

#include <algorithm>
#include <array>

namespace smcsock::wr {
namespace {

struct Step {
  QpState from;
  QpState to;
  uint32_t required;
  uint32_t optional;
};

constexpr std::array<Step, 5> kSteps = {{
    {QpState::kReset, QpState::kInit, kInitMask, 0},
    {QpState::kInit, QpState::kInit, 0, kInitMask},
    {QpState::kInit, QpState::kRtr, kRtrMask, kQpAccessFlags | kQpPkeyIndex},
    {QpState::kRtr, QpState::kRts, kRtsMask, kQpAccessFlags | kQpMinRnrTimer},
    {QpState::kRts, QpState::kRts, 0,
     kQpState | kQpAccessFlags | kQpMinRnrTimer},
}};

bool MaskSuits(QpState from, QpState to, uint32_t mask) {
  if (to == QpState::kReset) return mask == kQpState;
  if (to == QpState::kErr) return mask == kQpState && from != QpState::kReset;
  return std::ranges::any_of(kSteps, [=](const Step& step) {
    return step.from == from && step.to == to &&
           (mask & ~step.optional) == step.required;
  });
}

bool ValuesInRange(uint8_t port, const QpAttr& attr, uint32_t mask) {
  constexpr uint8_t kMaxTimer = 31;
  constexpr uint8_t kMaxRetries = 7;
  constexpr Qpn kMaxQpn{0xffffff};
  const auto holds = [mask](uint32_t bit, bool condition) {
    return (mask & bit) == 0 || condition;
  };
  return holds(kQpPort, attr.port == port) &&
         holds(kQpAccessFlags,
               (attr.access & ~(kLocalWrite | kRemoteWrite)) == 0) &&
         holds(kQpPathMtu,
               attr.path_mtu >= Mtu::k256 && attr.path_mtu <= Mtu::k4096) &&
         holds(kQpDestQpn, attr.dest_qpn <= kMaxQpn) &&
         holds(kQpTimeout, attr.timeout <= kMaxTimer) &&
         holds(kQpMinRnrTimer, attr.min_rnr_timer <= kMaxTimer) &&
         holds(kQpRetryCnt, attr.retry_cnt <= kMaxRetries) &&
         holds(kQpRnrRetry, attr.rnr_retry <= kMaxRetries);
}

}  // namespace

bool ModifyAllowed(QpState from, uint8_t port, const QpAttr& attr,
                   uint32_t mask) {
  const QpState to = (mask & kQpState) != 0 ? attr.state : from;
  return MaskSuits(from, to, mask) && ValuesInRange(port, attr, mask);
}

void ApplyAttributes(const QpAttr& attr, uint32_t mask, QpAttr& to) {
  const auto copy = [&](uint32_t bit, auto member) {
    if ((mask & bit) != 0) to.*member = attr.*member;
  };
  copy(kQpState, &QpAttr::state);
  copy(kQpAccessFlags, &QpAttr::access);
  copy(kQpPkeyIndex, &QpAttr::pkey_index);
  copy(kQpPort, &QpAttr::port);
  copy(kQpAv, &QpAttr::dest);
  copy(kQpPathMtu, &QpAttr::path_mtu);
  copy(kQpTimeout, &QpAttr::timeout);
  copy(kQpRetryCnt, &QpAttr::retry_cnt);
  copy(kQpRnrRetry, &QpAttr::rnr_retry);
  copy(kQpRqPsn, &QpAttr::rq_psn);
  copy(kQpMaxRdAtomic, &QpAttr::max_rd_atomic);
  copy(kQpMinRnrTimer, &QpAttr::min_rnr_timer);
  copy(kQpSqPsn, &QpAttr::sq_psn);
  copy(kQpMaxDestRdAtomic, &QpAttr::max_dest_rd_atomic);
  copy(kQpDestQpn, &QpAttr::dest_qpn);
  if (to.state == QpState::kReset) to = {};
}

}  // namespace smcsock::wr
