package(default_visibility = [
    "//smc:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "cdc",
    hdrs = ["cdc.h"],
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
    deps = [
        ":clc",
        "//base:bytes",
        "//base:reason",
        "//linkgroup:outbox",
        "//smc/rendezvous:four_tuple",
    ],
)
