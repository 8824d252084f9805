cc_library(
    name = "verbs",
    srcs = ["device.cc"],
    hdrs = ["device.h"],
    visibility = ["//wr:users"],
    deps = [
        ":cm_id",
        ":context",
        ":inventory",
        ":library",
        ":network",
        ":port",
        ":port_choice",
        ":queues",
        "//base:mapping",
        "//base:mutex",
        "//base:private_fd",
        "//base:settings",
        "//wr:provider",
    ],
)

cc_library(
    name = "cm_id",
    srcs = ["cm_id.cc"],
    hdrs = ["cm_id.h"],
    visibility = ["//wr:users"],
    deps = [
        ":library",
        ":port_choice",
        "//base:private_fd",
        "//base:settings",
        "//wr:provider",
    ],
)

cc_library(
    name = "context",
    srcs = ["context.cc"],
    hdrs = ["context.h"],
    deps = [
        ":library",
        "//base:mutex",
        "//base:private_fd",
        "//base:sys",
        "//wr:provider",
    ],
)

cc_library(
    name = "network",
    srcs = ["network.cc"],
    hdrs = ["network.h"],
    deps = [
        "//base:private_fd",
        "//wr:provider",
    ],
)

cc_library(
    name = "inventory",
    srcs = ["inventory.cc"],
    hdrs = ["inventory.h"],
    visibility = ["//wr:users"],
    deps = [
        "//base:mutex",
        "//base:private_fd",
        "//base:sys",
        "//wr:provider",
    ],
)

cc_library(
    name = "ledger",
    hdrs = ["ledger.h"],
    deps = ["//wr:provider"],
)

cc_library(
    name = "library",
    srcs = ["library.cc"],
    hdrs = ["library.h"],
    deps = [
        "//base:mutex",
        "//base:private_fd",
        "//base:settings",
        "//base:sys",
    ],
)

cc_library(
    name = "port",
    srcs = ["port.cc"],
    hdrs = ["port.h"],
    deps = [
        ":context",
        ":library",
        ":port_choice",
        "//base:private_fd",
        "//wr:provider",
    ],
)

cc_library(
    name = "port_choice",
    srcs = ["port_choice.cc"],
    hdrs = ["port_choice.h"],
    visibility = ["//wr:users"],
    deps = [
        ":inventory",
        "//wr:provider",
    ],
)

cc_library(
    name = "queues",
    srcs = ["queues.cc"],
    hdrs = ["queues.h"],
    deps = [
        ":ledger",
        ":library",
        ":port",
        ":translate",
        "//base:private_fd",
        "//wr:provider",
        "//wr:qp_transitions",
    ],
)

cc_library(
    name = "translate",
    srcs = ["translate.cc"],
    hdrs = ["translate.h"],
    deps = ["//wr:provider"],
)

cc_library(
    name = "test_device",
    testonly = True,
    hdrs = ["test_device.h"],
    visibility = ["//wr:users"],
    deps = [
        ":inventory",
        ":verbs",
        "//wr:provider",
        "@gtest",
    ],
)

cc_test(
    name = "device_test",
    size = "small",
    srcs = ["device_test.cc"],
    linkstatic = True,
    visibility = ["//wr:users"],
    deps = [
        ":test_device",
        "//base:mapping",
        "//base:sys",
        "//wr:test_end",
        "@gtest",
    ],
)

cc_test(
    name = "port_choice_test",
    size = "small",
    srcs = ["port_choice_test.cc"],
    deps = [
        ":inventory",
        ":port_choice",
        "@gtest",
    ],
)
