package(default_visibility = [
    "//smc:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "fd_table",
    srcs = ["fd_table.cc"],
    hdrs = ["fd_table.h"],
    visibility = [
        "//preload:__pkg__",
        "//smc:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = ["//base:mutex"],
)

cc_library(
    name = "gate",
    hdrs = ["gate.h"],
    deps = ["//base:section"],
)

cc_library(
    name = "ownership",
    srcs = ["ownership.cc"],
    hdrs = ["ownership.h"],
    deps = [
        ":tcp",
        "//base:bytes",
        "//base:clock",
        "//base:linger_guard",
        "//base:mutex",
        "//base:private_fd",
        "//base:reason",
        "//base:section",
        "//base:sys",
        "//smc/rendezvous:abstract_address",
    ],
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
        "broker.h",
        "lease.h",
        "socket.h",
        "watch_list.h",
    ],
    visibility = [
        "//preload:__pkg__",
        "//smc:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":fd_table",
        ":gate",
        ":ownership",
        ":tcp",
        ":trigger",
        "//base:clock",
        "//base:mapping",
        "//base:mutex",
        "//base:reason",
        "//base:section",
        "//base:settings",
        "//base:sys",
        "//linkgroup:link",
        "//linkgroup:outbox",
        "//smc/lease:handover",
        "//smc/lease:ring_pair",
        "//smc/protocol:notice",
        "//smc/rendezvous:four_tuple",
        "//smc/state:layout",
        "//smc/state:publisher",
    ],
)

cc_library(
    name = "tcp",
    srcs = ["tcp.cc"],
    hdrs = ["tcp.h"],
    visibility = [
        "//preload:__pkg__",
        "//smc:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//base:bytes",
        "//base:clock",
        "//base:private_fd",
        "//base:sys",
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

cc_library(
    name = "test_connection",
    testonly = True,
    hdrs = ["test_connection.h"],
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

cc_test(
    name = "tcp_test",
    size = "small",
    srcs = ["tcp_test.cc"],
    linkstatic = True,
    deps = [
        ":tcp",
        ":test_connection",
        "//base:sys",
        "@gtest",
    ],
)

cc_test(
    name = "ownership_test",
    size = "small",
    srcs = ["ownership_test.cc"],
    linkstatic = True,
    deps = [
        ":ownership",
        ":tcp",
        ":test_connection",
        "//base:sys",
        "@gtest",
    ],
)
