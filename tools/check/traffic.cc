#include "tools/check/traffic.h"

#include <array>
#include <climits>
#include <cstdint>
#include <numeric>
#include <vector>

#include "tools/bench/histogram.h"

namespace smcsock::check {
namespace {

constexpr size_t kRequestSize = 64;
constexpr size_t kBlockSize = size_t{128} << 10;
// How many blocks the client asks for ahead, so that the stream has no gaps.
constexpr int kBlocksAhead = 16;

enum class Kind : uint8_t { kEcho, kVerify, kTake, kGive, kMark, kFinish };

struct Request {
  Kind kind;
  std::array<uint8_t, kRequestSize - 1> padding{};
};

using Block = std::vector<uint8_t>;
using Sample = std::array<uint32_t, 2048>;

void Ask(const Socket& socket, Kind kind) {
  const Request request{kind};
  socket.Write(&request, sizeof request);
}

void RoundTrip(const Socket& socket, Kind kind) {
  Ask(socket, kind);
  Request reply{};
  socket.Read(&reply, sizeof reply);
}

double BitsPerSecond(int64_t blocks, Nanos start) {
  return static_cast<double>(blocks) * kBlockSize * CHAR_BIT * kSecond /
         static_cast<double>(Now() - start);
}

double StreamToServer(const Socket& socket, Nanos duration) {
  Block block(kBlockSize);
  block[0] = static_cast<uint8_t>(Kind::kTake);  // It starts with its request.
  const Nanos start = Now();
  int64_t blocks = 0;
  for (; blocks == 0 || Now() - start < duration; ++blocks) {
    socket.Write(block.data(), block.size());
  }
  RoundTrip(socket, Kind::kEcho);  // Only what has arrived counts.
  return BitsPerSecond(blocks, start);
}

double StreamToClient(const Socket& socket, Nanos duration) {
  Block block(kBlockSize);
  const Nanos start = Now();
  int64_t asked = 0;
  for (; asked < kBlocksAhead; ++asked) Ask(socket, Kind::kGive);
  for (int64_t got = 0; got < asked; ++got) {
    socket.Read(block.data(), block.size());
    if (Now() - start >= duration) continue;
    Ask(socket, Kind::kGive);
    ++asked;
  }
  return BitsPerSecond(asked, start);
}

}  // namespace

void Verify(const Socket& socket) {
  Sample sent;
  Sample received{};
  std::iota(sent.begin(), sent.end(), static_cast<uint32_t>(Now()));
  Ask(socket, Kind::kVerify);
  socket.Write(&sent, sizeof sent);
  socket.Read(&received, sizeof received);
  if (received != sent) throw Error("bytes were changed on the way");
}

Speed Measure(const Socket& socket, Nanos duration,
              const std::function<void()>& before_streams) {
  bench::Histogram round_trips;
  const Nanos end = Now() + duration;
  for (Nanos before = Now(), after = 0; after < end; before = after) {
    RoundTrip(socket, Kind::kEcho);
    after = Now();
    round_trips.Add(after - before);
  }
  before_streams();
  return {.median_nanos = round_trips.Quantile(0.5),
          .p99_nanos = round_trips.Quantile(0.99),
          .to_server = StreamToServer(socket, duration),
          .to_client = StreamToClient(socket, duration)};
}

void Mark(const Socket& socket) { RoundTrip(socket, Kind::kMark); }
void Finish(const Socket& socket) { RoundTrip(socket, Kind::kFinish); }

void Serve(const Socket& socket, const std::function<void()>& on_verify,
           const std::function<void()>& on_mark) {
  Block block(kBlockSize);
  for (Request request{}; request.kind != Kind::kFinish;) {
    socket.Read(&request, sizeof request);
    switch (request.kind) {
      case Kind::kVerify:
        socket.Read(block.data(), sizeof(Sample));
        socket.Write(block.data(), sizeof(Sample));
        on_verify();
        break;
      case Kind::kTake:
        socket.Read(block.data(), kBlockSize - kRequestSize);
        break;
      case Kind::kGive:
        socket.Write(block.data(), block.size());
        break;
      case Kind::kMark:
        on_mark();
        [[fallthrough]];
      case Kind::kEcho:
      case Kind::kFinish:
        socket.Write(&request, sizeof request);
        break;
      default:
        throw Error("bytes were changed on the way");
    }
  }
}

}  // namespace smcsock::check
