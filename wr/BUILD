package_group(
    name = "users",
    packages = [
        "//linkgroup/...",
        "//smc/...",
        "//tests/...",
        "//tools/...",
        "//wr/...",
    ],
)

cc_library(
    name = "provider",
    hdrs = [
        "provider.h",
        "types.h",
    ],
    visibility = [":users"],
    deps = ["//base:private_fd"],
)

cc_library(
    name = "qp_transitions",
    srcs = ["qp_transitions.cc"],
    hdrs = ["qp_transitions.h"],
    visibility = ["//wr:__subpackages__"],
    deps = [":provider"],
)

cc_library(
    name = "link_failure",
    srcs = ["link_failure.cc"],
    hdrs = ["link_failure.h"],
    visibility = [":users"],
    deps = [":provider"],
)

cc_library(
    name = "drain",
    srcs = ["drain.cc"],
    hdrs = ["drain.h"],
    visibility = [":users"],
    deps = [
        ":provider",
        "//base:clock",
        "//base:sys",
    ],
)

cc_library(
    name = "test_end",
    testonly = True,
    srcs = ["test_end.cc"],
    hdrs = ["test_end.h"],
    visibility = ["//wr:__subpackages__"],
    deps = [
        ":provider",
        "//base:clock",
        "//base:sys",
    ],
)

cc_test(
    name = "conformance_test",
    size = "small",
    srcs = ["conformance_test.cc"],
    linkstatic = True,
    visibility = [":users"],
    deps = [
        ":drain",
        ":provider",
        ":test_end",
        "//base:mapping",
        "//base:private_fd",
        "//wr/shm",
        "//wr/verbs:test_device",
        "@gtest",
    ],
)

cc_library(
    name = "messenger",
    srcs = ["messenger.cc"],
    hdrs = ["messenger.h"],
    visibility = [":users"],
    deps = [
        ":drain",
        ":provider",
        "//base:bytes",
        "//base:mapping",
        "//base:sys",
    ],
)

cc_test(
    name = "messenger_test",
    size = "small",
    srcs = ["messenger_test.cc"],
    linkstatic = True,
    deps = [
        ":messenger",
        ":test_end",
        "//wr/shm",
        "@gtest",
    ],
)
