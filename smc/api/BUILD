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
        "//base:section",
        "//base:sys",
        "//base:version",
        "//smc/process",
        "//smc/socket",
        "//smc/socket:tcp",
        "//smc/state:publisher",
        "//smc/wait",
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
        "//base:section",
        "//base:sys",
        "//smc/process",
        "//smc/socket:fd_table",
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
        "//base:section",
        "//base:sys",
        "//smc/io",
        "//smc/socket",
        "//smc/wait",
    ],
)
