cc_library(
    name = "acceptors",
    srcs = ["acceptors.cc"],
    hdrs = ["acceptors.h"],
    visibility = ["//smc:above_progress"],
    deps = [
        "//smc/protocol:four_tuple",
        "//smc/socket",
    ],
)

cc_library(
    name = "progress_thread",
    srcs = ["progress_thread.cc"],
    hdrs = ["progress_thread.h"],
    visibility = ["//smc:above_progress"],
    deps = [
        ":acceptors",
        ":switchboard",
        "//base:allocator",
        "//base:mutex",
        "//base:private_fd",
        "//base:reason",
        "//base:settings",
        "//base:signal_deferral",
        "//base:sys",
        "//smc/mailbox",
        "//smc/rendezvous:local",
        "//smc/rendezvous/remote",
        "//smc/wait:sleeper",
    ],
)

cc_library(
    name = "group_record",
    srcs = ["group_record.cc"],
    hdrs = ["group_record.h"],
    deps = [
        "//linkgroup:link_group",
        "//smc/state:layout",
        "//smc/state:publisher",
    ],
)

cc_library(
    name = "reactor",
    srcs = ["reactor.cc"],
    hdrs = ["reactor.h"],
    deps = [
        "//base:clock",
        "//base:private_fd",
        "//base:sys",
        "//smc/mailbox",
    ],
)

cc_library(
    name = "session",
    srcs = [
        "session.cc",
        "session_clc.cc",
    ],
    hdrs = ["session.h"],
    deps = [
        ":group_record",
        ":reactor",
        "//base:clock",
        "//base:reason",
        "//base:settings",
        "//linkgroup:link_group",
        "//smc/protocol:notice",
        "//smc/rendezvous",
        "//smc/rendezvous:local",
        "//smc/rendezvous:protection",
        "//smc/socket",
        "//smc/socket:lease_handle",
        "//smc/tcp",
        "//smc/tcp:ownership",
    ],
)

cc_library(
    name = "switchboard",
    srcs = [
        "switchboard.cc",
        "switchboard_suitors.cc",
    ],
    hdrs = ["switchboard.h"],
    deps = [
        ":acceptors",
        ":reactor",
        ":session",
        "//base:clock",
        "//base:reason",
        "//base:settings",
        "//base:sys",
        "//smc/rendezvous:local",
        "//smc/rendezvous/remote",
        "//smc/state:publisher",
        "//smc/tcp:ownership",
        "//wr/shm",
    ],
)

cc_library(
    name = "upgrade_request",
    srcs = ["upgrade_request.cc"],
    hdrs = ["upgrade_request.h"],
    visibility = ["//smc:above_progress"],
    deps = [
        ":progress_thread",
        "//base:signal_deferral",
        "//smc/socket",
    ],
)
