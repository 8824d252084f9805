package(default_visibility = [
    "//smc:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "process",
    srcs = [
        "descriptors.cc",
        "process.cc",
        "summary.cc",
    ],
    hdrs = [
        "descriptors.h",
        "process.h",
        "summary.h",
    ],
    visibility = [
        "//preload:__pkg__",
        "//smc:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//base:allocator",
        "//base:private_fd",
        "//base:reason",
        "//base:section",
        "//base:settings",
        "//base:sys",
        "//smc/progress:acceptors",
        "//smc/progress:engine",
        "//smc/rendezvous:socket_owner",
        "//smc/rendezvous/remote",
        "//smc/socket",
        "//smc/socket:fd_table",
        "//smc/socket:ownership",
        "//smc/socket:tcp",
        "//smc/state:publisher",
        "//smc/wait",
    ],
)
