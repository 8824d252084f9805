cc_library(
    name = "mailbox",
    srcs = ["mailbox.cc"],
    hdrs = ["mailbox.h"],
    visibility = ["//smc:above_mailbox"],
    deps = [
        "//base:mutex",
        "//base:sys",
        "//linkgroup:link",
    ],
)

cc_library(
    name = "tcp_watch",
    srcs = ["tcp_watch.cc"],
    hdrs = ["tcp_watch.h"],
    visibility = ["//smc:above_mailbox"],
    deps = [
        ":mailbox",
        "//base:mutex",
        "//base:sys",
    ],
)
