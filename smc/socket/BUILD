cc_library(
    name = "fd_table",
    srcs = ["fd_table.cc"],
    hdrs = ["fd_table.h"],
    visibility = ["//smc:above_socket"],
    deps = ["//base:mutex"],
)

cc_library(
    name = "gate",
    hdrs = ["gate.h"],
    deps = ["//base:signal_deferral"],
)

cc_library(
    name = "socket",
    srcs = [
        "lease.cc",
        "lease_steps.cc",
        "socket.cc",
        "watch_list.cc",
    ],
    hdrs = [
        "lease.h",
        "socket.h",
        "watch_list.h",
    ],
    visibility = ["//smc:above_socket"],
    deps = [
        ":fd_table",
        ":gate",
        ":trigger",
        "//base:clock",
        "//base:mapping",
        "//base:mutex",
        "//base:reason",
        "//base:settings",
        "//base:signal_deferral",
        "//base:sys",
        "//linkgroup:outbox",
        "//smc/lease:handover",
        "//smc/lease:ring_pair",
        "//smc/mailbox",
        "//smc/protocol:four_tuple",
        "//smc/protocol:notice",
        "//smc/state:layout",
        "//smc/state:publisher",
        "//smc/tcp",
        "//smc/tcp:ownership",
    ],
)

cc_library(
    name = "trigger",
    srcs = ["trigger.cc"],
    hdrs = ["trigger.h"],
    deps = [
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
        ":socket",
        "//base:clock",
        "//base:reason",
        "//linkgroup:link",
        "//linkgroup:outbox",
        "//linkgroup:ring_pool",
        "//smc/mailbox",
        "//smc/protocol:notice",
        "//smc/ring:liveness",
        "//smc/state:layout",
        "//smc/tcp:ownership",
    ],
)
