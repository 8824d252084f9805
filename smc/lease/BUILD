package(default_visibility = [
    "//smc:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "handover",
    srcs = ["handover.cc"],
    hdrs = ["handover.h"],
)

cc_library(
    name = "ring_pair",
    srcs = ["ring_pair.cc"],
    hdrs = [
        "ring_header.h",
        "ring_pair.h",
    ],
    deps = [
        "//base:bytes",
        "//base:mapping",
        "//base:mutex",
        "//base:sys",
        "//linkgroup:link",
        "//linkgroup:ring_pool",
        "//smc/protocol:cdc",
    ],
)
