cc_library(
    name = "buffers",
    srcs = ["buffers.cc"],
    hdrs = ["buffers.h"],
    visibility = ["//smc:above_io"],
    deps = [
        "//base:bytes",
        "//base:mapping",
        "//base:signal_deferral",
        "//base:sys",
    ],
)

cc_library(
    name = "io",
    srcs = [
        "call.cc",
        "receive.cc",
        "send.cc",
        "zero_copy.cc",
    ],
    hdrs = [
        "call.h",
        "quick.h",
        "transfer.h",
        "void_on_close.h",
        "zero_copy.h",
    ],
    visibility = ["//smc:above_io"],
    deps = [
        ":buffers",
        "//base:bytes",
        "//base:clock",
        "//base:mapping",
        "//base:signal_deferral",
        "//base:sys",
        "//smc/progress:upgrade_request",
        "//smc/socket",
        "//smc/state:publisher",
        "//smc/tcp",
        "//smc/wait",
    ],
)
