// The RC queue pair's state machine, which both providers enforce.

#ifndef SMCSOCK_WR_QP_TRANSITIONS_H_
#define SMCSOCK_WR_QP_TRANSITIONS_H_

#include <cstdint>

#include "wr/types.h"

namespace smcsock::wr {

// Whether a QP of `port` in state `from` may be modified so: the step exists,
// the mask suits it, and every masked value is in range.
bool ModifyAllowed(QpState from, uint8_t port, const QpAttr& attr,
                   uint32_t mask);

// Copies the masked attributes. A move to RESET clears them all.
void ApplyAttributes(const QpAttr& attr, uint32_t mask, QpAttr& to);

}  // namespace smcsock::wr

#endif  // SMCSOCK_WR_QP_TRANSITIONS_H_
