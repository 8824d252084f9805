cc_library(
    name = "event_source",
    hdrs = ["event_source.h"],
    visibility = ["//smc:above_ring"],
    deps = [
        "//linkgroup:link",
        "//smc/mailbox",
    ],
)

cc_library(
    name = "liveness",
    srcs = ["liveness.cc"],
    hdrs = ["liveness.h"],
    visibility = ["//smc:above_ring"],
    deps = [
        "//base:mapping",
        "//base:private_fd",
        "//base:sys",
    ],
)

cc_test(
    name = "liveness_test",
    size = "small",
    srcs = ["liveness_test.cc"],
    linkstatic = True,
    deps = [
        ":liveness",
        "@gtest",
    ],
)
