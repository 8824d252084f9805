// librdmacm, loaded on first need, and kept from disturbing the application.
//
// It opens a context for each device that it meets and keeps it for good, in
// globals that it has no call to clear. We move those descriptors high, and we
// clear the globals by unloading the library. For one thread at a time, inside
// a SignalDeferral.

#ifndef SMCSOCK_SMC_RENDEZVOUS_REMOTE_CM_LIBRARY_H_
#define SMCSOCK_SMC_RENDEZVOUS_REMOTE_CM_LIBRARY_H_

#include <rdma/rdma_cma.h>

#include "absl/functional/function_ref.h"

namespace smcsock::remote {

struct CmLibrary {
  // Null if it is missing. Also makes it list the devices.
  static const CmLibrary* Load();
  // The next Load starts afresh. No channel or id may be left.
  static void Unload();
  static void ResetAfterFork();

  // Makes a call that may tie an id to a device, and so open a context. `call`
  // returns that id, or null.
  static void WithDevice(absl::FunctionRef<rdma_cm_id*()> call);

  decltype(rdma_create_event_channel)* create_event_channel;
  decltype(rdma_destroy_event_channel)* destroy_event_channel;
  decltype(rdma_create_id)* create_id;
  decltype(rdma_destroy_id)* destroy_id;
  decltype(rdma_bind_addr)* bind_addr;
  decltype(rdma_listen)* listen;
  decltype(rdma_resolve_addr)* resolve_addr;
  decltype(rdma_resolve_route)* resolve_route;
  decltype(rdma_connect)* connect;
  decltype(rdma_reject)* reject;
  decltype(rdma_get_cm_event)* get_cm_event;
  decltype(rdma_ack_cm_event)* ack_cm_event;
};

}  // namespace smcsock::remote

#endif  // SMCSOCK_SMC_RENDEZVOUS_REMOTE_CM_LIBRARY_H_
