cc_library(
    name = "verbs",
    srcs = ["device.cc"],
    hdrs = ["device.h"],
    visibility = ["//wr:users"],
    deps = [
        ":inventory",
        ":library",
        ":port",
        ":port_choice",
        ":queues",
        "//base:mapping",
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
        "//base:sys",
    ],
)

cc_library(
    name = "port",
    srcs = ["port.cc"],
    hdrs = ["port.h"],
    deps = [
        ":library",
        ":port_choice",
        "//base:mutex",
        "//base:private_fd",
        "//base:sys",
        "//wr:provider",
    ],
)

cc_library(
    name = "port_choice",
    srcs = ["port_choice.cc"],
    hdrs = ["port_choice.h"],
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
