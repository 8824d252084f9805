// What the two ends of a check find out, and tell each other.

#ifndef SMCSOCK_TOOLS_CHECK_REPORT_H_
#define SMCSOCK_TOOLS_CHECK_REPORT_H_

#include <cstdint>
#include <string>
#include <vector>

#include "tools/cli/checks.h"

namespace smcsock::check {

struct Host {
  std::string release;
  std::string system;
  std::string network;  // Equal only within one network namespace.
  std::string address;  // Those of the plain connection, as this end sees them.
  std::string peer_address;
  int port = 0;
  int peer_port = 0;
  std::string fingerprint;  // Empty without a usable key.
  std::vector<std::string> devices;
  // Those of its RoCE ports. An InfiniBand port does not list its own.
  std::vector<std::string> roce_addresses;
  bool has_infiniband = false;
  std::string control_ports;  // In words.
  int control_port = 0;       // Where the client awaits a test call, if not 0.
  std::vector<cli::Finding> findings;  // Those of `smcctl doctor`.
};

// All zero if nothing was measured.
struct Speed {
  double median_nanos = 0;
  double p99_nanos = 0;
  double to_server = 0;  // In bits a second.
  double to_client = 0;
};

// One end's account of the connection that was to be accelerated.
struct Trial {
  std::string problem;  // Why it broke off, if it did.
  std::string mode = "tcp";
  int reason = 0;  // Why it stayed on TCP, or last went back.
  std::vector<std::string> links;
  // Of the measured bytes, the parts that kept off TCP.
  double round_trip_share = 0;
  double stream_share = 0;
  int64_t packets_received = -1;  // By the host's RDMA ports; -1 if unknown.
  Speed speed;                    // Only the client's.
};

struct End {
  Host host;
  Trial trial;
};

struct Report {
  End client;
  End server;
  std::string control_error;  // Of the server's test call. Empty if it worked.
  Speed tcp;
};

}  // namespace smcsock::check

#endif  // SMCSOCK_TOOLS_CHECK_REPORT_H_
