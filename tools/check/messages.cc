#include "tools/check/messages.h"

#include <arpa/inet.h>

#include <cstdint>
#include <nlohmann/json.hpp>

namespace smcsock::cli {

// A verdict that is not listed becomes the first.
NLOHMANN_JSON_SERIALIZE_ENUM(Finding::Verdict, {{Finding::kFail, "fail"},
                                                {Finding::kNote, "note"},
                                                {Finding::kOk, "ok"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Finding, check, verdict, detail, remedy)

}  // namespace smcsock::cli

namespace smcsock::check {
namespace {

constexpr uint32_t kTag = 0x534d4331;  // "SMC1"
constexpr uint32_t kMaxSize = 1 << 18;
constexpr const char* kStranger =
    "the other end is not `smcctl check` of a matching release";

struct Header {
  uint32_t tag;
  uint32_t size;
};

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Host, release, system, network, address,
                                   peer_address, port, peer_port, fingerprint,
                                   devices, roce_addresses, has_infiniband,
                                   control_ports, control_port, findings)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Plan, listen, address, port, duration,
                                   upgrade_patience, patience)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Speed, median_nanos, p99_nanos, to_server,
                                   to_client)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Trial, problem, mode, reason, links,
                                   round_trip_share, stream_share,
                                   packets_received, speed)

template <typename T>
void Send(const Socket& socket, const T& message) {
  const std::string text = nlohmann::json(message).dump(
      -1, ' ', false, nlohmann::json::error_handler_t::replace);
  const Header header{htonl(kTag), htonl(text.size())};
  socket.Write(&header, sizeof header);
  socket.Write(text.data(), text.size());
}

template <typename T>
T Receive(const Socket& socket) {
  Header header{};
  socket.Read(&header, sizeof header);
  if (ntohl(header.tag) != kTag || ntohl(header.size) > kMaxSize) {
    throw Error(kStranger);
  }
  std::string text(ntohl(header.size), '\0');
  socket.Read(text.data(), text.size());
  try {
    return nlohmann::json::parse(text).get<T>();
  } catch (const nlohmann::json::exception&) {
    throw Error(kStranger);
  }
}

template void Send(const Socket&, const std::string&);
template void Send(const Socket&, const Host&);
template void Send(const Socket&, const Plan&);
template void Send(const Socket&, const Speed&);
template void Send(const Socket&, const Trial&);
template std::string Receive(const Socket&);
template Host Receive(const Socket&);
template Plan Receive(const Socket&);
template Speed Receive(const Socket&);
template Trial Receive(const Socket&);

}  // namespace smcsock::check
