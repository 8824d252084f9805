cc_library(
    name = "ownership",
    srcs = ["ownership.cc"],
    hdrs = ["ownership.h"],
    visibility = ["//smc:above_tcp"],
    deps = [
        ":tcp",
        "//base:abstract_address",
        "//base:bytes",
        "//base:clock",
        "//base:linger_guard",
        "//base:mutex",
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
        "//base:bytes",
        "//base:clock",
        "//base:private_fd",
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
