package(default_visibility = [
    "//smc:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "four_tuple",
    srcs = ["four_tuple.cc"],
    hdrs = ["four_tuple.h"],
    deps = [
        "//base:bytes",
        "//base:sys",
    ],
)

cc_library(
    name = "rendezvous",
    hdrs = ["rendezvous.h"],
    deps = [
        ":four_tuple",
        "//base:clock",
        "//base:reason",
        "//linkgroup:control_channel",
        "//wr:provider",
    ],
)
