cc_library(
    name = "fd_table",
    srcs = ["fd_table.cc"],
    hdrs = ["fd_table.h"],
    visibility = ["//smc:above_socket"],
    deps = ["//base:mutex"],
)

cc_library(
    name = "pause",
    srcs = ["pause.cc"],
    hdrs = ["pause.h"],
    visibility = ["//smc:above_socket"],
    deps = [
        "//smc/protocol:four_tuple",
        "//smc/state:layout",
        "//smc/state:publisher",
    ],
)

cc_library(
    name = "trigger",
    srcs = ["trigger.cc"],
    hdrs = ["trigger.h"],
    deps = [
        ":service_history",
        ":spare_trigger",
        "//base:clock",
        "//base:mutex",
        "//base:reason",
        "//base:settings",
    ],
)

cc_test(
    name = "trigger_test",
    size = "small",
    srcs = ["trigger_test.cc"],
    linkstatic = True,
    deps = [
        ":trigger",
        "//base:settings",
        "@gtest",
    ],
)

cc_library(
    name = "lease_handle",
    srcs = ["lease_handle.cc"],
    hdrs = ["lease_handle.h"],
    visibility = ["//smc:above_socket"],
    deps = [
        ":lease_slot",
        ":socket",
        "//base:clock",
        "//base:private_fd",
        "//base:reason",
        "//base:settings",
        "//base:timing",
        "//linkgroup:link",
        "//linkgroup:outbox",
        "//linkgroup:ring_pool",
        "//smc/lease",
        "//smc/lease:lease_timer",
        "//smc/mailbox",
        "//smc/protocol:notice",
        "//smc/ring:liveness",
        "//smc/ring:mapped_transport",
        "//smc/ring:rdma_transport",
        "//smc/ring:transport",
        "//smc/state:layout",
        "//smc/tcp:ownership",
    ],
)

cc_library(
    name = "socket",
    srcs = ["socket.cc"],
    hdrs = ["socket.h"],
    visibility = ["//smc:above_socket"],
    deps = [
        ":fd_table",
        ":trigger",
        ":write_turn",
        "//base:arch",
        "//base:check",
        "//base:clock",
        "//base:mutex",
        "//base:reason",
        "//base:settings",
        "//base:signal_deferral",
        "//smc/lease",
        "//smc/lease:gate",
        "//smc/lease:lease_site",
        "//smc/lease:unseen_waiter",
        "//smc/lease:watch_list",
        "//smc/mailbox",
        "//smc/protocol:four_tuple",
        "//smc/state:cause",
        "//smc/state:fallback",
        "//smc/state:layout",
        "//smc/state:publisher",
        "//smc/tcp",
        "//smc/tcp:tcp_socket",
    ],
)

cc_library(
    name = "hand_back",
    srcs = ["hand_back.cc"],
    hdrs = ["hand_back.h"],
    visibility = ["//smc:above_socket"],
    deps = [
        ":lease_slot",
        ":sharing",
        ":socket",
        "//base:clock",
        "//base:reason",
        "//base:timing",
        "//smc/lease:gate",
        "//smc/socket/syn:echo",
        "//smc/tcp:ownership",
        "//smc/tcp:retry_pause",
    ],
)

cc_library(
    name = "lease_slot",
    srcs = ["lease_slot.cc"],
    hdrs = ["lease_slot.h"],
    visibility = ["//smc:above_socket"],
    deps = [
        ":pause",
        ":socket",
        ":tcp_events",
        "//base:reason",
        "//base:settings",
        "//base:signal_deferral",
        "//base:sys",
        "//base:timing",
        "//smc/lease",
        "//smc/socket/syn:echo",
        "//smc/tcp",
        "//smc/tcp:heirs",
        "//smc/tcp:ownership",
        "//smc/tcp:served",
    ],
)

cc_library(
    name = "sharing",
    srcs = ["sharing.cc"],
    hdrs = ["sharing.h"],
    visibility = ["//smc:above_socket"],
    deps = [
        ":lease_slot",
        ":socket",
        "//base:reason",
        "//base:signal_deferral",
        "//smc/state:publisher",
        "//smc/tcp:ownership",
    ],
)

cc_library(
    name = "tcp_events",
    srcs = ["tcp_events.cc"],
    hdrs = ["tcp_events.h"],
    deps = [
        "//base:private_fd",
        "//base:sys",
        "//smc/ring:event_source",
    ],
)

cc_library(
    name = "write_turn",
    hdrs = ["write_turn.h"],
    visibility = ["//smc:above_socket"],
    deps = [
        "//base:signal_deferral",
        "//base:sys",
    ],
)

cc_library(
    name = "all_sockets",
    hdrs = ["all_sockets.h"],
    visibility = ["//smc:above_socket"],
    deps = [
        ":fd_table",
        ":socket",
    ],
)

cc_library(
    name = "service_history",
    srcs = ["service_history.cc"],
    hdrs = ["service_history.h"],
    deps = ["//base:mutex"],
)

cc_library(
    name = "spare_trigger",
    hdrs = ["spare_trigger.h"],
    deps = ["//base:mutex"],
)

cc_test(
    name = "service_history_test",
    size = "small",
    srcs = ["service_history_test.cc"],
    linkstatic = True,
    deps = [
        ":service_history",
        ":trigger",
        "@gtest",
    ],
)
