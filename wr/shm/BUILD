cc_library(
    name = "memfd_error",
    hdrs = ["memfd_error.h"],
    deps = ["//base:sys"],
)

cc_library(
    name = "shm",
    srcs = ["device.cc"],
    hdrs = ["device.h"],
    visibility = ["//wr:users"],
    deps = [
        ":doorbell",
        ":layout",
        ":memfd_error",
        ":queues",
        ":registry",
        "//base:mapping",
        "//base:sys",
        "//wr:provider",
    ],
)

cc_library(
    name = "doorbell",
    srcs = ["doorbell.cc"],
    hdrs = ["doorbell.h"],
    deps = [
        "//base:clock",
        "//base:private_fd",
        "//base:sys",
        "//base:woke_peer",
    ],
)

cc_library(
    name = "layout",
    hdrs = ["layout.h"],
    deps = [
        "//base:mapping",
        "//wr:provider",
    ],
)

cc_library(
    name = "queues",
    srcs = ["queues.cc"],
    hdrs = [
        "fifo.h",
        "queues.h",
    ],
    deps = [
        ":doorbell",
        ":layout",
        ":memfd_error",
        ":registry",
        "//base:mapping",
        "//base:mutex",
        "//base:sys",
        "//wr:provider",
        "//wr:qp_transitions",
    ],
)

cc_library(
    name = "registry",
    srcs = ["registry.cc"],
    hdrs = ["registry.h"],
    deps = [
        ":doorbell",
        ":layout",
        "//base:mapping",
        "//base:mutex",
        "//base:private_fd",
        "//base:sys",
        "//wr:provider",
    ],
)

cc_test(
    name = "device_test",
    size = "small",
    srcs = ["device_test.cc"],
    deps = [
        ":doorbell",
        ":layout",
        ":shm",
        "//base:mapping",
        "//wr:test_end",
        "@gtest",
    ],
)

cc_test(
    name = "doorbell_test",
    size = "small",
    srcs = ["doorbell_test.cc"],
    linkstatic = True,
    deps = [
        ":doorbell",
        "//base:sys",
        "@gtest",
    ],
)
