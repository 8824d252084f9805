cc_library(
    name = "layout",
    hdrs = ["layout.h"],
    visibility = [
        "//smc:__subpackages__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
)

cc_library(
    name = "publisher",
    srcs = ["publisher.cc"],
    hdrs = ["publisher.h"],
    visibility = ["//smc:__subpackages__"],
    deps = [
        ":layout",
        "//base:mapping",
        "//base:mutex",
        "//base:private_fd",
        "//base:settings",
        "//base:sys",
    ],
)
