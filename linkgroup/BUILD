load("//tools/bazel:fuzz.bzl", "smcsock_fuzzer")

package_group(
    name = "users",
    packages = [
        "//smc/...",
        "//tests/...",
    ],
)

cc_library(
    name = "control_channel",
    hdrs = ["control_channel.h"],
    visibility = [":users"],
    deps = [
        "//base:bytes",
        "//base:private_fd",
    ],
)

cc_library(
    name = "link",
    srcs = ["link.cc"],
    hdrs = ["link.h"],
    visibility = [":users"],
    deps = [
        ":send_counts",
        "//base:bytes",
        "//base:clock",
        "//base:mapping",
        "//base:mutex",
        "//base:sys",
        "//wr:messenger",
        "//wr:provider",
    ],
)

cc_library(
    name = "link_group",
    srcs = ["link_group.cc"],
    hdrs = ["link_group.h"],
    visibility = [":users"],
    deps = [
        ":control_channel",
        ":link",
        ":llc",
        ":loss_detector",
        ":outbox",
        ":ring_pool",
        "//base:check",
        "//base:clock",
        "//base:private_fd",
        "//base:reason",
        "//base:settings",
        "//wr:link_failure",
        "//wr:provider",
    ],
)

cc_library(
    name = "llc",
    srcs = ["llc.cc"],
    hdrs = ["llc.h"],
    visibility = [":users"],
    deps = [
        "//base:bytes",
        "//wr:messenger",
        "//wr:provider",
    ],
)

cc_library(
    name = "loss_detector",
    srcs = ["loss_detector.cc"],
    hdrs = ["loss_detector.h"],
    deps = [
        ":send_counts",
        "//base:clock",
    ],
)

cc_library(
    name = "send_counts",
    hdrs = ["send_counts.h"],
)

cc_test(
    name = "loss_detector_test",
    size = "small",
    srcs = ["loss_detector_test.cc"],
    deps = [
        ":loss_detector",
        "@gtest",
    ],
)

cc_library(
    name = "outbox",
    srcs = ["outbox.cc"],
    hdrs = ["outbox.h"],
    visibility = [":users"],
    deps = [
        ":control_channel",
        "//base:bytes",
        "//base:check",
        "//base:mutex",
        "//base:private_fd",
    ],
)

cc_library(
    name = "ring_pool",
    srcs = ["ring_pool.cc"],
    hdrs = ["ring_pool.h"],
    visibility = [":users"],
    deps = [
        ":link",
        "//base:check",
        "//base:mapping",
        "//base:reason",
        "//base:settings",
        "//wr:provider",
    ],
)

cc_library(
    name = "test_groups",
    testonly = True,
    srcs = ["test_groups.cc"],
    hdrs = ["test_groups.h"],
    visibility = [":users"],
    deps = [
        ":control_channel",
        ":link_group",
        "//base:clock",
        "//wr:provider",
        "//wr/shm",
    ],
)

cc_test(
    name = "link_test",
    size = "small",
    srcs = ["link_test.cc"],
    linkstatic = True,
    deps = [
        ":link",
        ":test_groups",
        "//base:bytes",
        "//base:sys",
        "//wr:messenger",
        "@gtest",
    ],
)

cc_test(
    name = "link_group_test",
    size = "small",
    srcs = ["link_group_test.cc"],
    linkstatic = True,
    deps = [
        ":link_group",
        ":test_groups",
        "//base:settings",
        "@gtest",
    ],
)

smcsock_fuzzer(
    name = "llc_fuzzer",
    srcs = ["llc_fuzzer.cc"],
    deps = [":llc"],
)
