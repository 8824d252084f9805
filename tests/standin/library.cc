// A stand-in for libibverbs.so.1. It makes the checks that a provider makes in
// the process, and leaves all else to fabric.py.

#include <infiniband/verbs.h>
#include <pthread.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <span>

#include "base/sys.h"
#include "tests/standin/calls.h"

#undef ibv_query_port

namespace smcsock::standin {
namespace {

using sys::Word;

constexpr const char* kNode = "/dev/infiniband/uverbs0";
constexpr int kMostDevices = 8;

struct Device {
  ibv_device base;
  int index;
};

struct Context {
  ibv_context base;
  Device device;
  int64_t pid;
  int64_t uid;
  // What posting gives in ERR.
  int send_in_error;
  int receive_in_error;
};

struct Entry {
  uint64_t wr_id;
  uint32_t status, opcode, byte_length, qpn;
};

// The fabric writes the entries and then `produced`, as an adapter would.
struct Cq {
  ibv_cq base;
  std::atomic<uint64_t> produced;
  uint64_t consumed;
  Entry* entries;
  std::atomic<unsigned> unacknowledged;
};

struct Qp {
  ibv_qp base;
  ibv_qp_cap capacity;
};

template <typename T>
T* New(size_t count = 1) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): a device list holds pointers.
  return static_cast<T*>(std::calloc(count, sizeof(T)));
}

template <typename Ours, typename Base>
Ours& As(Base* base) {
  return *reinterpret_cast<Ours*>(base);
}

// The kernel serves a context only to the process and user that opened it.
Reply Command(ibv_context* context, const Request& request) {
  const auto& ours = As<Context>(context);
  if (ours.pid != sys::Call(SYS_getpid) || ours.uid != sys::Call(SYS_geteuid)) {
    return {.error = errno = EACCES};
  }
  pthread_mutex_lock(&context->mutex);
  const Reply reply = Ask(context->cmd_fd, request);
  pthread_mutex_unlock(&context->mutex);
  return reply;
}

// After a device is removed, this fails and frees nothing.
template <typename Object>
int Destroy(Object* object, const char* verb) {
  const Reply reply = Command(object->context, {verb, {object->handle}});
  if (reply.error == 0) std::free(object);
  return static_cast<int>(reply.error);
}

// Returns our end of a new stream of events, or -1.
int OpenEvents(ibv_context* context, const char* verb, int64_t number,
               Reply& reply) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return -1;
  reply = Command(context, {verb, {number}, {}, ends[1]});
  sys::Call(SYS_close, ends[1]);
  if (reply.error == 0) return ends[0];
  sys::Call(SYS_close, ends[0]);
  return -1;
}

bool ReadEvent(int fd, std::array<int64_t, 2>& event) {
  const int64_t size = sys::Call(SYS_read, fd, event.data(), sizeof event);
  if (size <= 0) errno = size == 0 ? EIO : static_cast<int>(-size);
  return size > 0;
}

int PollCq(ibv_cq* base, int most, ibv_wc* out) {
  auto& cq = As<Cq>(base);
  int count = 0;
  for (; count < most && cq.consumed != cq.produced; ++count, ++cq.consumed) {
    const Entry entry = cq.entries[cq.consumed % base->cqe];
    out[count] = {.wr_id = entry.wr_id,
                  .status = static_cast<ibv_wc_status>(entry.status),
                  .opcode = static_cast<ibv_wc_opcode>(entry.opcode),
                  .byte_len = entry.byte_length,
                  .qp_num = entry.qpn};
  }
  return count;
}

int Arm(ibv_cq* cq, int solicited_only) {
  Tell(cq->context->cmd_fd,
       {"arm", {cq->handle, solicited_only, Word(As<Cq>(cq).produced.load())}});
  return 0;
}

int PostSend(ibv_qp* qp, ibv_send_wr* wr, ibv_send_wr** bad) {
  for (; wr != nullptr; wr = wr->next) {
    const ibv_sge sge = wr->num_sge == 1 ? *wr->sg_list : ibv_sge{};
    const bool is_inline = (wr->send_flags & IBV_SEND_INLINE) != 0;
    int error =
        qp->state == IBV_QPS_ERR ? As<Context>(qp->context).send_in_error : 0;
    // To some adapters, an element of length 0 means 2 GiB.
    if (qp->state < IBV_QPS_RTS || wr->num_sge > 1 ||
        (wr->num_sge == 1 && sge.length == 0) ||
        (is_inline && sge.length > As<Qp>(qp).capacity.max_inline_data)) {
      error = EINVAL;
    }
    if (error != 0) {
      *bad = wr;
      return error;
    }
    Tell(qp->context->cmd_fd,
         {"post_send",
          {qp->handle, Word(wr->wr_id), wr->opcode, wr->send_flags,
           Word(sge.addr), sge.length, sge.lkey, Word(wr->wr.rdma.remote_addr),
           wr->wr.rdma.rkey},
          {reinterpret_cast<const std::byte*>(sge.addr),
           is_inline ? sge.length : 0}});
  }
  return 0;
}

int PostRecv(ibv_qp* qp, ibv_recv_wr* wr, ibv_recv_wr** bad) {
  int error =
      qp->state == IBV_QPS_ERR ? As<Context>(qp->context).receive_in_error : 0;
  if (qp->state == IBV_QPS_RESET) error = EINVAL;
  if (error != 0) *bad = wr;
  while (error == 0 && wr != nullptr) {
    std::array<std::array<uint64_t, 4>, 16> batch{};
    size_t count = 0;
    for (; wr != nullptr && count < batch.size(); wr = wr->next) {
      const ibv_sge sge = wr->num_sge == 1 ? *wr->sg_list : ibv_sge{};
      batch[count++] = {wr->wr_id, sge.addr, sge.length, sge.lkey};
    }
    Tell(qp->context->cmd_fd, {"post_recv",
                               {qp->handle},
                               std::as_bytes(std::span(batch).first(count))});
  }
  return error;
}

}  // namespace

extern "C" {

// The rdma_cm device.
int OpenCm(const char* path, int /*flags*/, ...) asm("open");
ssize_t WriteCm(int fd, const void* data, size_t size) asm("write");

int OpenCm(const char* path, int /*flags*/, ...) { return Connect(path); }

ssize_t WriteCm(int fd, const void* data, size_t size) {
  const Reply reply =
      Ask(fd, {"cm", {}, {static_cast<const std::byte*>(data), size}});
  return reply.error == 0 ? static_cast<ssize_t>(size) : -1;
}

ibv_fork_status ibv_is_fork_initialized() {
  return std::getenv("STANDIN_NO_COPY_ON_FORK") != nullptr ? IBV_FORK_DISABLED
                                                           : IBV_FORK_UNNEEDED;
}

ibv_device** ibv_get_device_list(int* count) {
  const int socket = Connect(kNode);
  if (socket < 0) return nullptr;
  auto** list = New<ibv_device*>(kMostDevices + 1);
  int found = 0;
  for (; found < kMostDevices; ++found) {
    const Reply reply = Ask(socket, {"describe", {found}});
    if (reply.error != 0) break;
    auto* device = New<Device>();
    device->index = static_cast<int>(reply.numbers[0]);
    device->base.transport_type =
        static_cast<ibv_transport_type>(reply.numbers[1]);
    std::memcpy(device->base.name, reply.bytes.data(),
                sizeof device->base.name);
    list[found] = &device->base;
  }
  sys::Call(SYS_close, socket);
  if (count != nullptr) *count = found;
  return list;
}

void ibv_free_device_list(ibv_device** list) {
  for (ibv_device** device = list; *device != nullptr; ++device)
    std::free(*device);
  std::free(list);
}

int ibv_get_device_index(ibv_device* device) {
  return As<Device>(device).index;
}

ibv_context* ibv_open_device(ibv_device* device) {
  auto* context = New<Context>();
  context->device = As<Device>(device);
  context->pid = sys::Call(SYS_getpid);
  context->uid = sys::Call(SYS_geteuid);
  ibv_context* base = &context->base;
  base->device = &context->device.base;
  base->ops.poll_cq = PollCq;
  base->ops.req_notify_cq = Arm;
  base->ops.post_send = PostSend;
  base->ops.post_recv = PostRecv;
  base->cmd_fd = Connect(kNode);
  Reply reply;
  base->async_fd = OpenEvents(base, "open", context->device.index, reply);
  context->send_in_error = static_cast<int>(reply.numbers[0]);
  context->receive_in_error = static_cast<int>(reply.numbers[1]);
  if (base->async_fd >= 0) return base;
  ibv_close_device(base);
  return nullptr;
}

int ibv_close_device(ibv_context* context) {
  Command(context, {"close", {}});
  sys::Call(SYS_close, context->cmd_fd);
  sys::Call(SYS_close, context->async_fd);
  std::free(context);
  return 0;
}

int ibv_query_device(ibv_context* context, ibv_device_attr* attr) {
  const Reply reply = Command(context, {"query_device", {}});
  *attr = {.max_qp_wr = static_cast<int>(reply.numbers[0]),
           .max_cqe = static_cast<int>(reply.numbers[1]),
           .max_qp_rd_atom = 16,
           .max_qp_init_rd_atom = 16};
  return static_cast<int>(reply.error);
}

int ibv_query_port(ibv_context* context, uint8_t port,
                   _compat_ibv_port_attr* out) {
  const Reply reply = Command(context, {"query_port", {port}});
  auto& attr = As<ibv_port_attr>(out);
  attr.state = static_cast<ibv_port_state>(reply.numbers[0]);
  attr.active_mtu = static_cast<ibv_mtu>(reply.numbers[1]);
  attr.gid_tbl_len = static_cast<int>(reply.numbers[2]);
  attr.lid = static_cast<uint16_t>(reply.numbers[3]);
  attr.flags = static_cast<uint8_t>(reply.numbers[4]);
  return static_cast<int>(reply.error);
}

int _ibv_query_gid_ex(ibv_context* context, uint32_t port, uint32_t index,
                      ibv_gid_entry* entry, uint32_t /*flags*/,
                      size_t /*size*/) {
  const Reply reply = Command(context, {"query_gid", {index}});
  *entry = {.gid_index = index,
            .port_num = port,
            .gid_type = static_cast<uint32_t>(reply.numbers[0]),
            .ndev_ifindex = static_cast<uint32_t>(reply.numbers[1])};
  std::memcpy(entry->gid.raw, reply.bytes.data(), sizeof entry->gid);
  return static_cast<int>(reply.error);
}

int ibv_get_pkey_index(ibv_context* context, uint8_t /*port*/, __be16 pkey) {
  const Reply reply = Command(context, {"find_pkey", {be16toh(pkey)}});
  return reply.error == 0 ? static_cast<int>(reply.numbers[0]) : -1;
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* out) {
  std::array<int64_t, 2> event{};
  if (!ReadEvent(context->async_fd, event)) return -1;
  out->event_type = static_cast<ibv_event_type>(event[0]);
  std::memcpy(&out->element, &event[1], sizeof out->element);
  return 0;
}

void ibv_ack_async_event(ibv_async_event* /*event*/) {}

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  const Reply reply = Command(context, {"alloc_pd", {}});
  if (reply.error != 0) return nullptr;
  auto* pd = New<ibv_pd>();
  *pd = {context, static_cast<uint32_t>(reply.numbers[0])};
  return pd;
}

int ibv_dealloc_pd(ibv_pd* pd) { return Destroy(pd, "dealloc_pd"); }

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* address, size_t size, uint64_t iova,
                         unsigned access) {
  const Reply reply = Command(
      pd->context,
      {"reg_mr", {pd->handle, Word(address), Word(size), Word(iova), access}});
  if (reply.error != 0) return nullptr;
  const auto key = static_cast<uint32_t>(reply.numbers[0]);
  auto* mr = New<ibv_mr>();
  *mr = {pd->context, pd, address, size, key, key, key};
  return mr;
}

int ibv_dereg_mr(ibv_mr* mr) { return Destroy(mr, "dereg_mr"); }

// `refcnt` holds the fabric's name for it.
ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  Reply reply;
  const int fd = OpenEvents(context, "create_channel", 0, reply);
  if (fd < 0) return nullptr;
  auto* channel = New<ibv_comp_channel>();
  *channel = {context, fd, static_cast<int>(reply.numbers[0])};
  return channel;
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  Command(channel->context, {"destroy_channel", {channel->refcnt}});
  sys::Call(SYS_close, channel->fd);
  std::free(channel);
  return 0;
}

ibv_cq* ibv_create_cq(ibv_context* context, int size, void* cq_context,
                      ibv_comp_channel* channel, int /*vector*/) {
  auto* cq = New<Cq>();
  cq->entries = New<Entry>(size);
  const Reply reply =
      Command(context, {"create_cq",
                        {size, channel->refcnt, Word(cq), Word(&cq->produced),
                         Word(cq->entries)}});
  if (reply.error != 0) {
    std::free(cq->entries);
    std::free(cq);
    return nullptr;
  }
  cq->base = {context, channel, cq_context,
              static_cast<uint32_t>(reply.numbers[0]), size};
  return &cq->base;
}

int ibv_destroy_cq(ibv_cq* cq) {
  // The real library would wait for ever.
  if (As<Cq>(cq).unacknowledged != 0) std::abort();
  Entry* const entries = As<Cq>(cq).entries;
  const int error = Destroy(cq, "destroy_cq");
  if (error == 0) std::free(entries);
  return error;
}

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq,
                     void** cq_context) {
  std::array<int64_t, 2> event{};
  if (!ReadEvent(channel->fd, event)) return -1;
  *cq = reinterpret_cast<ibv_cq*>(event[1]);
  *cq_context = (*cq)->cq_context;
  ++As<Cq>(*cq).unacknowledged;
  return 0;
}

void ibv_ack_cq_events(ibv_cq* cq, unsigned count) {
  As<Cq>(cq).unacknowledged -= count;
}

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* init) {
  auto* qp = New<Qp>();
  ibv_qp_cap& capacity = init->cap;
  const Reply reply =
      Command(pd->context,
              {"create_qp",
               {pd->handle, init->send_cq->handle, capacity.max_send_wr,
                capacity.max_recv_wr, capacity.max_inline_data, Word(qp)}});
  if (reply.error != 0) {
    std::free(qp);
    return nullptr;
  }
  capacity.max_send_wr = static_cast<uint32_t>(reply.numbers[1]);
  qp->capacity = capacity;
  qp->base.context = pd->context;
  qp->base.handle = qp->base.qp_num = static_cast<uint32_t>(reply.numbers[0]);
  return &qp->base;
}

int ibv_destroy_qp(ibv_qp* qp) { return Destroy(qp, "destroy_qp"); }

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask) {
  const ibv_ah_attr& path = attr->ah_attr;
  const Reply reply = Command(
      qp->context,
      {"modify_qp",
       {qp->handle, mask, attr->qp_state, attr->qp_access_flags,
        attr->pkey_index, attr->port_num, attr->path_mtu, attr->dest_qp_num,
        attr->rq_psn, attr->sq_psn, attr->timeout, attr->retry_cnt,
        path.is_global, path.dlid, path.sl, path.grh.sgid_index,
        path.grh.hop_limit, path.grh.traffic_class, path.grh.flow_label},
       std::as_bytes(std::span(path.grh.dgid.raw))});
  if (reply.error == 0) qp->state = attr->qp_state;
  return static_cast<int>(reply.error);
}

// Like some drivers, it reports little more than the state.
int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int /*mask*/,
                 ibv_qp_init_attr* /*init*/) {
  const Reply reply = Command(qp->context, {"query_qp", {qp->handle}});
  *attr = {.qp_state = static_cast<ibv_qp_state>(reply.numbers[0])};
  if (reply.error == 0) qp->state = attr->qp_state;
  return static_cast<int>(reply.error);
}

}  // extern "C"
}  // namespace smcsock::standin
