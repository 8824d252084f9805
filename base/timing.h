// The library's time limits, and what must hold between them.

#ifndef SMCSOCK_BASE_TIMING_H_
#define SMCSOCK_BASE_TIMING_H_

#include "base/clock.h"

namespace smcsock::timing {

// Leases.

// How often the progress thread looks at a lease that is in use.
inline constexpr Nanos kTick = 50 * kMillisecond;
// The same once mapped rings have been busy for so many ticks in a row.
inline constexpr Nanos kSlowTick = 3 * kTick;
inline constexpr int kTicksBeforeSlow = 10;
// The same at worst, when there are thousands.
inline constexpr Nanos kLongestTick = 400 * kMillisecond;
// For the first direction of a new lease to switch.
inline constexpr Nanos kSwitch = kSecond;
// How long a write waits for room in a full ring before it goes to TCP, while
// TCP's buffers would still take it.
inline constexpr Nanos kFullRing = 5 * kMillisecond;
inline constexpr Nanos kFullRingNonblocking = 2 * kMillisecond;
// The same once the reader has been seen to empty it. It has probably only lost
// its core.
inline constexpr Nanos kEmptyingRing = 30 * kMillisecond;
// How long a write waits for an adapter to make room in a link's send queue. No
// write waits once the queue has been full for that long.
inline constexpr Nanos kFullSendQueue = 100 * kMillisecond;
// A ring that was handed back as full this recently is expected to fill again.
inline constexpr Nanos kRecurring = kSecond;
inline constexpr Nanos kRecurringBetweenHosts = 10 * kSecond;
// A ring whose reader takes nothing for this long is handed back. The reader
// may be one that the library cannot see.
inline constexpr Nanos kStall = 100 * kMillisecond;
// The same, while the peer is busy with the link's other connections.
inline constexpr Nanos kBusyPeerStall = kSecond;
// How long TCP_CORK or MSG_MORE holds bytes back. The push comes a tick later
// at most, which is when TCP's does.
inline constexpr Nanos kCork = 200 * kMillisecond - kTick;
// A read that comes this soon after a hand-back was waiting for TCP.
inline constexpr Nanos kWokenByTcp = 5 * kMillisecond;
// A lease without traffic ends after this, or sooner if it holds much memory.
inline constexpr Nanos kIdleLease = 3 * kSecond;
inline constexpr Nanos kIdleLargeLease = 600 * kMillisecond;
// Or after this, when a busy connection lacks a ring.
inline constexpr Nanos kIdleWhenShort = 250 * kMillisecond;
// Then large rings that have not been needed for this long are given up too.
inline constexpr Nanos kOversizedWhenShort = kSecond;
// A lease of this age sends keep-alive probes, at this interval.
inline constexpr Nanos kKeepAliveAge = 500 * kMillisecond;
inline constexpr Nanos kKeepAliveInterval = kSecond;

// Hand-back.

// How long a call that must not wait gives a running peer to finish a re-send.
inline constexpr Nanos kBriefWait = 10 * kMillisecond;
// How long a reader that leaves the library waits for the writer's re-send.
inline constexpr Nanos kLeave = 5 * kSecond;
// How long a process that exits waits for the sake of its fork relatives.
inline constexpr Nanos kExit = kSecond;
// How long word of a ring's end may lag behind the end of the TCP stream, with
// and without a control channel.
inline constexpr Nanos kEndNotice = 5 * kSecond;
inline constexpr Nanos kEndNoticeByLink = 100 * kMillisecond;
// The peer can tamper with the futex in a ring, so no sleep there is longer.
inline constexpr Nanos kLongestRingSleep = kSecond;

static_assert(kFullRingNonblocking <= kFullRing && kFullRing <= kEmptyingRing &&
                  kEmptyingRing < kStall,
              "a write finds a full ring before the stall timer does");
static_assert(2 * kTick <= kStall,
              "a stall takes one tick to see and one to confirm");
static_assert(kStall < kIdleWhenShort && kIdleWhenShort < kIdleLargeLease &&
                  kIdleLargeLease <= kIdleLease &&
                  kBusyPeerStall < kIdleLease && kSwitch < kIdleLease,
              "a lease with work pending ends for that reason, not as idle");
static_assert(kKeepAliveAge <= kKeepAliveInterval &&
                  kKeepAliveInterval % kSecond == 0,
              "the first probe is not late, and the kernel counts seconds");
static_assert(kBriefWait < kExit && kExit <= kLeave && kEndNotice <= kLeave,
              "a reader that leaves learns how the ring ended");
static_assert(kTick <= kLongestTick && 2 * kLongestTick < kSwitch,
              "a late tick ends no lease that is making progress");
static_assert(kTick < kEndNoticeByLink, "ticks measure it");

}  // namespace smcsock::timing

#endif  // SMCSOCK_BASE_TIMING_H_
