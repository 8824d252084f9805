cc_library(
    name = "exchange",
    srcs = ["exchange.cc"],
    hdrs = ["exchange.h"],
    visibility = ["//smc:above_clc"],
    deps = [
        "//base:check",
        "//base:clock",
        "//base:reason",
        "//smc/protocol:clc",
    ],
)

cc_test(
    name = "exchange_test",
    size = "small",
    srcs = ["exchange_test.cc"],
    linkstatic = True,
    deps = [
        ":exchange",
        "@gtest",
    ],
)
