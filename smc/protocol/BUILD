load("//tools/bazel:fuzz.bzl", "smcsock_fuzzer")

cc_library(
    name = "cdc",
    hdrs = ["cdc.h"],
    visibility = ["//smc:above_protocol"],
    deps = [
        "//base:bytes",
        "//linkgroup:link",
        "//wr:messenger",
    ],
)

cc_library(
    name = "clc",
    srcs = ["clc.cc"],
    hdrs = ["clc.h"],
    visibility = ["//smc:above_protocol"],
    deps = [
        "//base:bytes",
        "//base:reason",
        "//base:settings",
        "//linkgroup:link",
        "//wr:messenger",
    ],
)

cc_library(
    name = "notice",
    srcs = ["notice.cc"],
    hdrs = ["notice.h"],
    visibility = ["//smc:above_protocol"],
    deps = [
        ":clc",
        ":four_tuple",
        "//base:bytes",
        "//base:reason",
        "//linkgroup:outbox",
    ],
)

cc_test(
    name = "wire_test",
    size = "small",
    srcs = ["wire_test.cc"],
    linkstatic = True,
    deps = [
        ":cdc",
        ":clc",
        ":notice",
        "//base:settings",
        "//linkgroup:llc",
        "@absl",
        "@gtest",
    ],
)

smcsock_fuzzer(
    name = "clc_fuzzer",
    srcs = ["clc_fuzzer.cc"],
    deps = [":clc"],
)

smcsock_fuzzer(
    name = "notice_fuzzer",
    srcs = ["notice_fuzzer.cc"],
    deps = [":notice"],
)

smcsock_fuzzer(
    name = "cdc_fuzzer",
    srcs = ["cdc_fuzzer.cc"],
    deps = [
        ":cdc",
        "//base:settings",
    ],
)

cc_library(
    name = "four_tuple",
    srcs = ["four_tuple.cc"],
    hdrs = ["four_tuple.h"],
    visibility = ["//smc:above_protocol"],
    deps = [
        "//base:bytes",
        "//base:sys",
    ],
)
