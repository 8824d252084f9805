load("//tools/bazel:fuzz.bzl", "smcsock_fuzzer")

cc_library(
    name = "segment",
    srcs = ["segment.cc"],
    hdrs = ["segment.h"],
    visibility = ["//smc:above_socket"],
    deps = ["//base:bytes"],
)

cc_library(
    name = "record",
    srcs = ["record.cc"],
    hdrs = ["record.h"],
    visibility = ["//smc:above_socket"],
    deps = [
        ":segment",
        "//base:clock",
        "//base:mutex",
        "//base:settings",
        "//base:signal_deferral",
        "//smc/protocol:four_tuple",
        "//smc/socket",
        "//smc/socket:fd_table",
    ],
)

cc_library(
    name = "credit",
    srcs = ["credit.cc"],
    hdrs = ["credit.h"],
    deps = [
        "//base:mutex",
        "//smc/protocol:four_tuple",
    ],
)

cc_library(
    name = "error_queue",
    srcs = ["error_queue.cc"],
    hdrs = ["error_queue.h"],
    visibility = ["//smc:above_socket"],
    deps = [
        ":segment",
        "//base:sys",
    ],
)

cc_library(
    name = "echo",
    srcs = ["echo.cc"],
    hdrs = ["echo.h"],
    visibility = ["//smc:above_socket"],
    deps = [
        ":credit",
        ":error_queue",
        ":record",
        "//base:clock",
        "//base:reason",
        "//base:sys",
        "//smc/protocol:four_tuple",
        "//smc/socket",
        "//smc/tcp",
    ],
)

cc_library(
    name = "saved",
    srcs = ["saved.cc"],
    hdrs = ["saved.h"],
    visibility = ["//smc:above_socket"],
    deps = [
        ":record",
        "//base:clock",
        "//base:mutex",
        "//base:sys",
        "//smc/socket",
    ],
)

cc_test(
    name = "segment_test",
    size = "small",
    srcs = ["segment_test.cc"],
    linkstatic = True,
    deps = [
        ":segment",
        "@gtest",
    ],
)

cc_test(
    name = "credit_test",
    size = "small",
    srcs = ["credit_test.cc"],
    linkstatic = True,
    deps = [
        ":credit",
        "@gtest",
    ],
)

smcsock_fuzzer(
    name = "segment_fuzzer",
    srcs = ["segment_fuzzer.cc"],
    deps = [":segment"],
)
