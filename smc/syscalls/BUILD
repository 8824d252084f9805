cc_library(
    name = "confinement",
    srcs = ["confinement.cc"],
    hdrs = ["confinement.h"],
    visibility = ["//smc:above_syscalls"],
    deps = [
        ":lookup",
        "//base:sys",
        "//smc/io",
        "//smc/process",
    ],
)

cc_library(
    name = "data",
    srcs = ["data.cc"],
    hdrs = ["data.h"],
    visibility = ["//smc:above_syscalls"],
    deps = [
        "//smc/io",
        "//smc/io:buffers",
        "//smc/socket",
    ],
)

cc_library(
    name = "descriptors",
    srcs = ["descriptors.cc"],
    hdrs = ["descriptors.h"],
    visibility = ["//smc:above_syscalls"],
    deps = [
        ":lookup",
        "//base:mutex",
        "//base:private_fd",
        "//base:signal_deferral",
        "//smc/io",
        "//smc/process",
        "//smc/socket:fd_table",
    ],
)

cc_library(
    name = "kernel_queues",
    srcs = ["kernel_queues.cc"],
    hdrs = ["kernel_queues.h"],
    visibility = ["//smc:above_syscalls"],
    deps = [
        ":lookup",
        "//base:reason",
        "//smc/io",
        "//smc/process",
    ],
)

cc_library(
    name = "lookup",
    hdrs = ["lookup.h"],
    visibility = ["//smc:above_syscalls"],
    deps = [
        "//base:signal_deferral",
        "//smc/process",
        "//smc/socket",
        "//smc/socket:fd_table",
    ],
)

cc_library(
    name = "messages",
    srcs = ["messages.cc"],
    hdrs = ["messages.h"],
    visibility = ["//smc:above_syscalls"],
    deps = [
        ":lookup",
        "//base:clock",
        "//base:signal_deferral",
        "//base:sys",
        "//smc/io",
        "//smc/io:buffers",
        "//smc/process",
        "//smc/tcp:served",
    ],
)

cc_library(
    name = "options",
    srcs = ["options.cc"],
    hdrs = ["options.h"],
    visibility = ["//smc:above_syscalls"],
    deps = [
        ":descriptors",
        ":lookup",
        ":record_locks",
        ":tcp_info",
        "//base:private_fd",
        "//base:reason",
        "//base:settings",
        "//base:signal_deferral",
        "//base:sys",
        "//smc/io",
        "//smc/socket:hand_back",
        "//smc/socket:lease_slot",
        "//smc/socket:sharing",
        "//smc/socket/syn:echo",
        "//smc/socket/syn:saved",
        "//smc/tcp:keep_alive",
        "//smc/tcp:served",
    ],
)

cc_library(
    name = "processes",
    srcs = ["processes.cc"],
    hdrs = ["processes.h"],
    visibility = ["//smc:above_syscalls"],
    deps = [
        "//smc/io",
        "//smc/process",
    ],
)

cc_library(
    name = "select_count",
    srcs = ["select_count.cc"],
    hdrs = ["select_count.h"],
    deps = [
        "//base:mapping",
        "//base:private_fd",
        "//base:sys",
        "//smc/process",
        "//smc/wait",
    ],
)

cc_library(
    name = "sockets",
    srcs = ["sockets.cc"],
    hdrs = ["sockets.h"],
    visibility = ["//smc:above_syscalls"],
    deps = [
        ":lookup",
        "//base:clock",
        "//base:reason",
        "//base:signal_deferral",
        "//smc/io",
        "//smc/process",
        "//smc/socket:hand_back",
        "//smc/socket:sharing",
        "//smc/socket/syn:echo",
        "//smc/socket/syn:record",
        "//smc/socket/syn:saved",
    ],
)

cc_library(
    name = "splice",
    srcs = ["splice.cc"],
    hdrs = ["splice.h"],
    visibility = ["//smc:above_syscalls"],
    deps = [
        ":lookup",
        "//smc/io",
    ],
)

cc_library(
    name = "table",
    srcs = ["table.cc"],
    hdrs = ["table.h"],
    visibility = ["//smc:above_syscalls"],
    deps = [
        ":confinement",
        ":data",
        ":descriptors",
        ":kernel_queues",
        ":lookup",
        ":messages",
        ":options",
        ":processes",
        ":sockets",
        ":splice",
        ":waiting",
        "//base:arch",
        "//base:clock",
        "//base:signal_deferral",
        "//smc/process",
        "//smc/socket:hand_back",
        "//smc/tcp:served",
    ],
)

cc_library(
    name = "tcp_info",
    srcs = ["tcp_info.cc"],
    hdrs = ["tcp_info.h"],
    deps = [
        "//base:bytes",
        "//base:sys",
        "//smc/io",
        "//smc/state:publisher",
    ],
)

cc_library(
    name = "waiting",
    srcs = ["waiting.cc"],
    hdrs = ["waiting.h"],
    visibility = ["//smc:above_syscalls"],
    deps = [
        ":lookup",
        ":select_count",
        "//base:clock",
        "//base:reason",
        "//base:signal_deferral",
        "//smc/io",
        "//smc/process",
        "//smc/socket:fd_table",
        "//smc/socket:hand_back",
        "//smc/socket/syn:record",
        "//smc/wait",
        "//smc/wait:echo_filter",
        "//smc/wait:epoll_set",
    ],
)

cc_library(
    name = "record_locks",
    srcs = ["record_locks.cc"],
    hdrs = ["record_locks.h"],
    deps = [
        "//base:sys",
        "//smc/io",
        "//smc/tcp:ownership",
    ],
)
