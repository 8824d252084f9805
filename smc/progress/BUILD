load("//tools/bazel:fuzz.bzl", "smcsock_fuzzer")

cc_library(
    name = "acceptors",
    srcs = ["acceptors.cc"],
    hdrs = ["acceptors.h"],
    visibility = ["//smc:above_progress"],
    deps = [
        "//smc/protocol:four_tuple",
        "//smc/socket",
    ],
)

cc_library(
    name = "pause_watch",
    srcs = ["pause_watch.cc"],
    hdrs = ["pause_watch.h"],
    deps = [
        ":reactor",
        "//base:private_fd",
        "//base:reason",
        "//base:sys",
        "//smc/socket:all_sockets",
        "//smc/socket:hand_back",
        "//smc/socket:pause",
        "//smc/state:publisher",
    ],
)

cc_library(
    name = "progress_thread",
    srcs = ["progress_thread.cc"],
    hdrs = ["progress_thread.h"],
    visibility = ["//smc:above_progress"],
    deps = [
        ":control_plane",
        ":ring_budget",
        ":search_table",
        ":task_limit",
        "//base:check",
        "//base:glibc",
        "//base:mutex",
        "//base:private_fd",
        "//base:reason",
        "//base:signal_deferral",
        "//base:sys",
        "//base:unlocked_memory",
        "//linkgroup:outbox",
        "//smc/mailbox",
        "//smc/socket:lease_slot",
        "//smc/wait:spare_alarms",
    ],
)

cc_library(
    name = "group_record",
    srcs = ["group_record.cc"],
    hdrs = ["group_record.h"],
    deps = [
        "//linkgroup:link_group",
        "//smc/protocol:four_tuple",
        "//smc/state:layout",
        "//smc/state:publisher",
    ],
)

cc_library(
    name = "reactor",
    srcs = ["reactor.cc"],
    hdrs = ["reactor.h"],
    deps = [
        "//base:clock",
        "//base:mutex",
        "//base:private_fd",
        "//base:sys",
        "//smc/mailbox",
    ],
)

cc_library(
    name = "upgrade_request",
    srcs = ["upgrade_request.cc"],
    hdrs = ["upgrade_request.h"],
    visibility = ["//smc:above_progress"],
    deps = [
        ":acceptors",
        ":candidate",
        ":kernel_queues",
        ":progress_thread",
        ":spare_request",
        "//base:allocator",
        "//base:private_fd",
        "//base:settings",
        "//base:signal_deferral",
        "//smc/rendezvous:strategies",
        "//smc/socket",
        "//smc/socket:lease_slot",
        "//smc/socket:pause",
        "//smc/wait:spinner",
    ],
)

cc_library(
    name = "backoff",
    hdrs = ["backoff.h"],
    deps = ["//base:clock"],
)

cc_library(
    name = "candidate",
    srcs = ["candidate.cc"],
    hdrs = ["candidate.h"],
    deps = [
        "//base:reason",
        "//base:settings",
        "//smc/clc:exchange",
        "//smc/rendezvous",
        "//smc/rendezvous:protection",
        "//smc/socket",
        "//smc/socket:lease_slot",
        "//smc/tcp",
    ],
)

cc_library(
    name = "control_plane",
    srcs = ["control_plane.cc"],
    hdrs = ["control_plane.h"],
    deps = [
        ":lease_scheduler",
        ":pause_watch",
        ":peer_table",
        ":reactor",
        ":search_table",
        "//base:clock",
        "//smc/mailbox",
        "//smc/tcp:ownership",
    ],
)

cc_library(
    name = "exchange_driver",
    srcs = ["exchange_driver.cc"],
    hdrs = ["exchange_driver.h"],
    deps = [
        ":candidate",
        ":lease_directory",
        ":offered_connections",
        ":shared_channel",
        "//base:check",
        "//base:clock",
        "//base:reason",
        "//base:settings",
        "//linkgroup:link_group",
        "//linkgroup:outbox",
        "//smc/clc:exchange",
        "//smc/protocol:notice",
        "//smc/rendezvous",
        "//smc/ring:liveness",
        "//smc/socket:lease_handle",
        "//smc/state:publisher",
        "//smc/tcp:ownership",
    ],
)

cc_library(
    name = "exchange_table",
    srcs = [
        "exchange_table.cc",
        "exchange_table_spares.cc",
    ],
    hdrs = ["exchange_table.h"],
    deps = [
        ":acceptors",
        ":backoff",
        ":candidate",
        ":exchange_driver",
        ":spare_supply",
        "//base:check",
        "//base:clock",
        "//base:reason",
        "//base:settings",
        "//smc/protocol:notice",
        "//smc/socket:lease_handle",
    ],
)

cc_library(
    name = "group_watches",
    srcs = ["group_watches.cc"],
    hdrs = ["group_watches.h"],
    deps = [
        ":reactor",
        "//linkgroup:link_group",
    ],
)

cc_library(
    name = "kernel_queues",
    srcs = ["kernel_queues.cc"],
    hdrs = ["kernel_queues.h"],
    deps = [
        ":system_files",
        "//base:clock",
        "//base:private_fd",
        "//base:sys",
        "//smc/socket:fd_table",
    ],
)

cc_library(
    name = "lease_directory",
    hdrs = ["lease_directory.h"],
    deps = ["//smc/mailbox"],
)

cc_library(
    name = "lease_scheduler",
    srcs = ["lease_scheduler.cc"],
    hdrs = ["lease_scheduler.h"],
    deps = [
        ":peer_table",
        "//base:clock",
        "//base:timing",
        "//smc/mailbox",
        "//smc/tcp:ownership",
    ],
)

cc_library(
    name = "peer",
    srcs = ["peer.cc"],
    hdrs = ["peer.h"],
    deps = [
        ":backoff",
        ":candidate",
        ":exchange_driver",
        ":exchange_table",
        ":group_record",
        ":group_watches",
        ":lease_directory",
        ":reactor",
        ":silence_detector",
        "//base:check",
        "//base:clock",
        "//base:reason",
        "//base:settings",
        "//linkgroup:link_group",
        "//smc/protocol:notice",
        "//smc/rendezvous",
        "//smc/ring:liveness",
        "//smc/tcp:ownership",
    ],
)

cc_library(
    name = "peer_search",
    srcs = ["peer_search.cc"],
    hdrs = ["peer_search.h"],
    deps = [
        ":candidate",
        ":peer_table",
        ":reactor",
        "//base:check",
        "//base:clock",
        "//base:reason",
        "//smc/rendezvous",
        "//smc/rendezvous:strategies",
    ],
)

cc_library(
    name = "peer_table",
    srcs = ["peer_table.cc"],
    hdrs = ["peer_table.h"],
    deps = [
        ":candidate",
        ":cpu_quota",
        ":lease_directory",
        ":offered_connections",
        ":peer",
        ":reactor",
        ":ring_budget",
        "//base:clock",
        "//base:private_fd",
        "//base:reason",
        "//base:sys",
        "//smc/rendezvous",
        "//smc/rendezvous:socket_owner",
        "//smc/ring:liveness",
        "//smc/tcp:ownership",
        "//smc/wait:spinner",
    ],
)

cc_library(
    name = "ring_budget",
    srcs = ["ring_budget.cc"],
    hdrs = ["ring_budget.h"],
    deps = [
        ":system_files",
        "//base:clock",
        "//base:settings",
        "//base:sys",
        "//linkgroup:ring_pool",
        "//smc/state:publisher",
    ],
)

cc_library(
    name = "system_files",
    srcs = ["system_files.cc"],
    hdrs = ["system_files.h"],
    deps = [
        "//base:private_fd",
        "//base:sys",
    ],
)

cc_library(
    name = "task_limit",
    srcs = ["task_limit.cc"],
    hdrs = ["task_limit.h"],
    deps = [
        ":system_files",
        "//base:clock",
        "//base:mutex",
        "//base:sys",
    ],
)

cc_test(
    name = "task_limit_test",
    size = "small",
    srcs = ["task_limit_test.cc"],
    linkstatic = True,
    deps = [
        ":task_limit",
        "@gtest",
    ],
)

cc_library(
    name = "search_table",
    srcs = ["search_table.cc"],
    hdrs = ["search_table.h"],
    deps = [
        ":candidate",
        ":peer_search",
        ":peer_table",
        ":reactor",
        "//base:clock",
        "//base:reason",
        "//smc/rendezvous",
        "//smc/rendezvous:strategies",
    ],
)

cc_library(
    name = "silence_detector",
    srcs = ["silence_detector.cc"],
    hdrs = ["silence_detector.h"],
    deps = [
        "//base:clock",
        "//linkgroup:control_channel",
        "//linkgroup:link_group",
    ],
)

smcsock_fuzzer(
    name = "peer_fuzzer",
    srcs = ["peer_fuzzer.cc"],
    deps = [
        ":ring_budget",
        ":test_peers",
        "//smc/protocol:notice",
        "//smc/socket:hand_back",
    ],
)

cc_test(
    name = "peer_search_test",
    size = "small",
    srcs = ["peer_search_test.cc"],
    linkstatic = True,
    deps = [
        ":control_plane",
        ":peer_search",
        ":test_peers",
        "//base:settings",
        "//smc/protocol:notice",
        "//smc/rendezvous:local",
        "//smc/socket:hand_back",
        "@gtest",
    ],
)

cc_test(
    name = "peer_table_test",
    size = "small",
    srcs = ["peer_table_test.cc"],
    linkstatic = True,
    deps = [
        ":peer_table",
        ":ring_budget",
        ":test_peers",
        "//base:settings",
        "//smc/protocol:notice",
        "//smc/socket:hand_back",
        "@gtest",
    ],
)

cc_test(
    name = "peer_test",
    size = "small",
    srcs = ["peer_test.cc"],
    linkstatic = True,
    deps = [
        ":peer",
        ":test_peers",
        "//base:settings",
        "//smc/protocol:cdc",
        "//smc/protocol:notice",
        "//smc/socket:hand_back",
        "//smc/state:publisher",
        "@gtest",
    ],
)

cc_test(
    name = "progress_thread_test",
    size = "small",
    srcs = ["progress_thread_test.cc"],
    linkstatic = True,
    deps = [
        ":progress_thread",
        ":test_peers",
        "//base:sys",
        "//smc/rendezvous:local",
        "//smc/socket:hand_back",
        "//smc/socket:lease_slot",
        "@gtest",
    ],
)

cc_test(
    name = "ring_budget_test",
    size = "small",
    srcs = ["ring_budget_test.cc"],
    linkstatic = True,
    deps = [
        ":ring_budget",
        "//base:settings",
        "//base:sys",
        "@gtest",
    ],
)

cc_library(
    name = "test_peers",
    testonly = True,
    srcs = ["test_peers.cc"],
    hdrs = ["test_peers.h"],
    deps = [
        ":acceptors",
        ":candidate",
        ":lease_scheduler",
        ":peer_table",
        ":reactor",
        "//base:clock",
        "//base:private_fd",
        "//base:settings",
        "//base:signal_deferral",
        "//linkgroup:control_channel",
        "//smc/socket",
        "//smc/tcp:test_connection",
        "//wr/shm",
    ],
)

cc_test(
    name = "silence_detector_test",
    size = "small",
    srcs = ["silence_detector_test.cc"],
    linkstatic = True,
    deps = [
        ":silence_detector",
        "//linkgroup:test_groups",
        "@gtest",
    ],
)

cc_library(
    name = "cpu_quota",
    srcs = ["cpu_quota.cc"],
    hdrs = ["cpu_quota.h"],
    deps = [
        ":system_files",
        "//base:sys",
    ],
)

cc_library(
    name = "shared_channel",
    srcs = ["shared_channel.cc"],
    hdrs = ["shared_channel.h"],
    deps = [
        "//base:arch",
        "//base:bytes",
        "//base:mapping",
        "//base:private_fd",
        "//linkgroup:control_channel",
        "//smc/protocol:four_tuple",
        "//smc/protocol:notice",
    ],
)

cc_library(
    name = "offered_connections",
    hdrs = ["offered_connections.h"],
    deps = [
        ":candidate",
        "//smc/protocol:four_tuple",
    ],
)

cc_library(
    name = "spare_supply",
    hdrs = ["spare_supply.h"],
    deps = ["//base:clock"],
)

cc_library(
    name = "spare_request",
    srcs = ["spare_request.cc"],
    hdrs = ["spare_request.h"],
    deps = [
        ":candidate",
        ":kernel_queues",
        ":progress_thread",
        "//base:allocator",
        "//base:private_fd",
        "//base:settings",
        "//base:signal_deferral",
        "//smc/socket",
        "//smc/socket:lease_slot",
        "//smc/socket:pause",
    ],
)

cc_test(
    name = "cpu_quota_test",
    size = "small",
    srcs = ["cpu_quota_test.cc"],
    linkstatic = True,
    deps = [
        ":cpu_quota",
        "@gtest",
    ],
)

cc_test(
    name = "spares_test",
    size = "small",
    srcs = ["spares_test.cc"],
    linkstatic = True,
    deps = [
        ":spare_supply",
        ":test_peers",
        "//smc/protocol:notice",
        "//smc/socket:hand_back",
        "//smc/socket:lease_slot",
        "@gtest",
    ],
)
