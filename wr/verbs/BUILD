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
    name = "verbs",
    hdrs = ["device.h"],
    visibility = ["//wr:users"],
    deps = ["//wr:provider"],
)
