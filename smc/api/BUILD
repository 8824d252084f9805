exports_files([
    "exports.lds",
    "smcsock.h",
    "smcsock.hpp",
])

cc_library(
    name = "api",
    srcs = [
        "info.cc",
        "lifetime.cc",
        "poller.cc",
        "transfer.cc",
    ],
    linkstatic = True,
    visibility = [
        "//preload:__pkg__",
        "//smc:__pkg__",
    ],
    deps = [
        ":handles",
        "//base:reason",
        "//base:signal_deferral",
        "//base:sys",
        "//base:version",
        "//smc/lease",
        "//smc/process",
        "//smc/progress:upgrade_request",
        "//smc/socket:hand_back",
        "//smc/socket:lease_slot",
        "//smc/socket:sharing",
        "//smc/state:publisher",
        "//smc/syscalls:sockets",
        "//smc/syscalls:waiting",
        "//smc/tcp",
        "//smc/wait:epoll_set",
    ],
    alwayslink = True,
)

cc_library(
    name = "handles",
    srcs = ["handles.cc"],
    hdrs = ["handles.h"],
    deps = [
        ":headers",
        ":stream",
        "//base:signal_deferral",
        "//base:sys",
        "//smc/process",
        "//smc/socket:fd_table",
        "//smc/syscalls:descriptors",
    ],
)

cc_library(
    name = "headers",
    hdrs = [
        "smcsock.h",
        "smcsock.hpp",
    ],
    strip_include_prefix = "/smc/api",
    visibility = ["//:__subpackages__"],
)

cc_library(
    name = "stream",
    srcs = ["stream.cc"],
    hdrs = [
        "stream.h",
        "timeout.h",
    ],
    deps = [
        "//base:bytes",
        "//base:clock",
        "//base:signal_deferral",
        "//base:sys",
        "//smc/io",
        "//smc/io:buffers",
        "//smc/lease",
        "//smc/socket",
        "//smc/wait:echo_filter",
    ],
)
