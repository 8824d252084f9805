cc_library(
    name = "event_source",
    hdrs = ["event_source.h"],
    visibility = ["//smc:above_ring"],
    deps = [
        "//linkgroup:link",
        "//smc/mailbox",
    ],
)
