package(default_visibility = [
    "//smc:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "buffers",
    srcs = ["buffers.cc"],
    hdrs = ["buffers.h"],
    deps = [
        "//base:bytes",
        "//base:mapping",
        "//base:section",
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
    visibility = [
        "//preload:__pkg__",
        "//smc:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":buffers",
        "//base:bytes",
        "//base:clock",
        "//base:mapping",
        "//base:section",
        "//base:sys",
        "//smc/socket",
        "//smc/socket:tcp",
        "//smc/state:publisher",
        "//smc/wait",
    ],
)

cc_test(
    name = "transfer_test",
    srcs = ["transfer_test.cc"],
    linkstatic = True,
    deps = [
        ":io",
        "//base:clock",
        "//base:section",
        "//base:settings",
        "//base:sys",
        "//smc/process",
        "//smc/socket",
        "//smc/socket:test_connection",
        "//smc/state:publisher",
        "@gtest",
    ],
)
