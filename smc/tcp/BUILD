cc_library(
    name = "ownership",
    srcs = ["ownership.cc"],
    hdrs = ["ownership.h"],
    visibility = ["//smc:above_tcp"],
    deps = [
        ":heirs",
        ":retry_pause",
        ":tcp",
        "//base:abstract_address",
        "//base:bytes",
        "//base:clock",
        "//base:linger_guard",
        "//base:private_fd",
        "//base:reason",
        "//base:signal_deferral",
        "//base:sys",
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

cc_library(
    name = "tcp",
    srcs = ["tcp.cc"],
    hdrs = ["tcp.h"],
    visibility = ["//smc:above_tcp"],
    deps = [
        ":tcp_input",
        "//base:bytes",
        "//base:clock",
        "//base:private_fd",
        "//base:settings",
        "//base:sys",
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

cc_library(
    name = "test_connection",
    testonly = True,
    hdrs = ["test_connection.h"],
    visibility = ["//smc:above_tcp"],
)

cc_library(
    name = "keep_alive",
    srcs = ["keep_alive.cc"],
    hdrs = ["keep_alive.h"],
    visibility = ["//smc:above_tcp"],
    deps = [
        "//base:sys",
        "//base:timing",
    ],
)

cc_library(
    name = "tcp_input",
    hdrs = ["tcp_input.h"],
    visibility = ["//smc:above_tcp"],
)

cc_library(
    name = "tcp_socket",
    srcs = ["tcp_socket.cc"],
    hdrs = ["tcp_socket.h"],
    visibility = ["//smc:above_tcp"],
    deps = [
        ":keep_alive",
        ":ownership",
        ":tcp",
        ":tcp_input",
        "//base:mutex",
        "//base:sys",
    ],
)

cc_test(
    name = "keep_alive_test",
    size = "small",
    srcs = ["keep_alive_test.cc"],
    linkstatic = True,
    deps = [
        ":keep_alive",
        ":test_connection",
        "//base:sys",
        "@gtest",
    ],
)

cc_library(
    name = "heirs",
    srcs = ["heirs.cc"],
    hdrs = ["heirs.h"],
    visibility = ["//smc:above_tcp"],
    deps = ["//base:sys"],
)

cc_library(
    name = "served",
    srcs = ["served.cc"],
    hdrs = ["served.h"],
    visibility = ["//smc:above_tcp"],
    deps = [
        "//base:sys",
        "//smc/state:cause",
    ],
)

cc_test(
    name = "served_test",
    size = "small",
    srcs = ["served_test.cc"],
    linkstatic = True,
    deps = [
        ":served",
        ":test_connection",
        "//base:sys",
        "@gtest",
    ],
)

cc_library(
    name = "retry_pause",
    hdrs = ["retry_pause.h"],
    visibility = ["//smc:above_tcp"],
    deps = [
        "//base:clock",
        "//base:sys",
    ],
)
