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
