#include "wr/verbs/cm_id.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <rdma/rdma_user_cm.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/settings.h"
#include "wr/verbs/library.h"

namespace smcsock::wr {
namespace {

using verbs::lib;

constexpr uint32_t kResolveMilliseconds = 2000;

// The kernel's header for programs leaves these out.
enum EventType : uint32_t {
  kAddressResolved = 0,
  kRouteResolved = 2,
  kConnectRequest = 4,
  kUnreachable = 7,
  kEstablished = 9,
  kAddressChange = 14,
};

uint64_t Pointer(void* response) {
  return reinterpret_cast<uintptr_t>(response);
}

// The commands carry either kind of address in the space of the larger.
sockaddr_in6 ToSockaddr(const Gid& address, uint16_t port) {
  sockaddr_in6 six{.sin6_family = AF_INET6,
                   .sin6_port = htons(port),
                   .sin6_addr = std::bit_cast<in6_addr>(address)};
  if (!IN6_IS_ADDR_V4MAPPED(&six.sin6_addr)) return six;
  const sockaddr_in four{.sin_family = AF_INET,
                         .sin_port = six.sin6_port,
                         .sin_addr = {six.sin6_addr.s6_addr32[3]}};
  six = {};
  std::memcpy(&six, &four, sizeof four);
  return six;
}

}  // namespace

template <typename Command>
int CmId::Run(uint32_t code, const Command& command, size_t response_size) {
  const struct {
    rdma_ucm_cmd_hdr header;
    Command command;
  } request{{code, sizeof command, static_cast<uint16_t>(response_size)},
            command};
  const verbs::ForeignCall call;
  return lib().write(fd(), &request, sizeof request) < 0 ? errno : 0;
}

int CmId::Bind(const Gid& address, uint16_t port) {
  int error = EMFILE;
  channel_ = PrivateFd::Open([&error] {
    const verbs::ForeignCall call;
    const int fd = lib().open(kCmDevice, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) error = errno;
    return fd;
  });
  if (!channel_) return error;
  rdma_ucm_create_id_resp created{};
  // The kernel drops the events of an id whose uid is 0.
  error = Run(RDMA_USER_CM_CMD_CREATE_ID,
              rdma_ucm_create_id{
                  .uid = 1, .response = Pointer(&created), .ps = RDMA_PS_UDP},
              sizeof created);
  if (error != 0) return error;
  id_ = created.id;
  address_ = address;
  error = Run(
      RDMA_USER_CM_CMD_BIND_IP,
      rdma_ucm_bind_ip{.addr = ToSockaddr(address, port), .id = created.id});
  return error != 0 ? error : FindDevice();
}

int CmId::FindDevice() {
  rdma_ucm_query_route_resp found{};
  int error =
      Run(RDMA_USER_CM_CMD_QUERY_ROUTE,
          rdma_ucm_query{.response = Pointer(&found), .id = id_.value_or(0)},
          sizeof found);
  if (error != 0) return error;
  error = ENODEV;
  if (found.port_num == 0) return error;
  route_.port = found.port_num;
  const verbs::ForeignCall call;
  // By index, since virtual functions may all have the GUID 0.
  verbs::ForEachDevice([&](ibv_device* device) {
    if (std::cmp_not_equal(lib().ibv_get_device_index(device),
                           found.ibdev_index)) {
      return;
    }
    route_.device = device->name;
    error = device->transport_type == IBV_TRANSPORT_IWARP ? EPROTONOSUPPORT : 0;
  });
  return error;
}

int CmId::Listen(int backlog) {
  return Run(RDMA_USER_CM_CMD_LISTEN,
             rdma_ucm_listen{.id = id_.value_or(0),
                             .backlog = static_cast<uint32_t>(backlog)});
}

int CmId::Resolve(const Gid& address, uint16_t port) {
  if (settings().rdma_tos >= 0) {
    // The kernel derives the service level from it.
    auto tos = static_cast<uint8_t>(settings().rdma_tos);
    const int error = Run(RDMA_USER_CM_CMD_SET_OPTION,
                          rdma_ucm_set_option{.optval = Pointer(&tos),
                                              .id = id_.value_or(0),
                                              .level = RDMA_OPTION_ID,
                                              .optname = RDMA_OPTION_ID_TOS,
                                              .optlen = sizeof tos});
    if (error != 0) return error;
  }
  return Run(RDMA_USER_CM_CMD_RESOLVE_IP,
             rdma_ucm_resolve_ip{.src_addr = ToSockaddr(address_, 0),
                                 .dst_addr = ToSockaddr(address, port),
                                 .id = id_.value_or(0),
                                 .timeout_ms = kResolveMilliseconds});
}

int CmId::ReadPath() {
  rdma_ucm_query_route_resp found{};
  const int error =
      Run(RDMA_USER_CM_CMD_QUERY_ROUTE,
          rdma_ucm_query{.response = Pointer(&found), .id = id_.value_or(0)},
          sizeof found);
  if (error != 0) return error;
  if (found.num_paths == 0) return EHOSTUNREACH;
  const ib_user_path_rec& record = found.ib_route[0];
  const int tos = settings().rdma_tos;
  route_.gid = std::bit_cast<Gid>(record.sgid);
  route_.path = {
      .flow_label = ntohl(record.flow_label),
      .pkey = ntohs(record.pkey),
      .dlid = ntohs(record.dlid),
      .traffic_class =
          tos >= 0 ? static_cast<uint8_t>(tos) : record.traffic_class,
      .service_level = record.sl,
      .hop_limit = record.hop_limit,
      .packet_lifetime = record.packet_life_time,
      .mtu = std::clamp(static_cast<Mtu>(record.mtu), Mtu::k256, Mtu::k4096)};
  return 0;
}

int CmId::Ask(const Note& question) {
  rdma_ucm_connect command{
      .conn_param = {.private_data_len = sizeof question, .valid = 1},
      .id = id_.value_or(0)};
  std::memcpy(command.conn_param.private_data, question.data(),
              sizeof question);
  return Run(RDMA_USER_CM_CMD_CONNECT, command);
}

void CmId::Answer(uint32_t asker, const Note& answer) {
  rdma_ucm_reject command{.id = asker, .private_data_len = sizeof answer};
  std::memcpy(command.private_data, answer.data(), sizeof answer);
  Run(RDMA_USER_CM_CMD_REJECT, command);
  Destroy(asker);
}

void CmId::Destroy(uint32_t id) {
  rdma_ucm_destroy_id_resp destroyed{};
  Run(RDMA_USER_CM_CMD_DESTROY_ID,
      rdma_ucm_destroy_id{.response = Pointer(&destroyed), .id = id},
      sizeof destroyed);
}

// Closing alone would leave the port taken while a new child holds a copy.
void CmId::Close() {
  if (id_) Destroy(*id_);
  id_.reset();
  channel_.Reset();
}

std::optional<CmId::Event> CmId::TakeEvent() {
  using enum Event::Kind;
  rdma_ucm_event_resp native{};
  if (const int error =
          Run(RDMA_USER_CM_CMD_GET_EVENT, rdma_ucm_get_event{Pointer(&native)},
              sizeof native)) {
    return error == EAGAIN ? std::nullopt : std::optional(Event{kFailure});
  }
  Event event{.kind = kFailure, .asker = native.id};
  std::memcpy(event.note.data(), native.param.ud.private_data,
              std::min<size_t>(native.param.ud.private_data_len, sizeof(Note)));
  switch (native.event) {
    case kAddressResolved:
      if (Run(RDMA_USER_CM_CMD_RESOLVE_ROUTE,
              rdma_ucm_resolve_route{native.id, kResolveMilliseconds}) == 0) {
        event.kind = kOther;
      }
      break;
    case kRouteResolved:
      if (ReadPath() == 0) event.kind = kPathFound;
      break;
    case kConnectRequest:
      event.kind = kQuestion;
      break;
    case kUnreachable:
    case kEstablished:
      // A positive status came from the peer, and a negative one is an errno.
      if (static_cast<int32_t>(native.status) >= 0) event.kind = kAnswer;
      break;
    case kAddressChange:
      event.kind = kOther;
      break;
    default:
      break;
  }
  return event;
}

}  // namespace smcsock::wr
