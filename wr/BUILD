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
