cc_library(
    name = "spinner",
    srcs = ["spinner.cc"],
    hdrs = ["spinner.h"],
    deps = [
        "//base:clock",
        "//base:glibc",
        "//base:signal_deferral",
        "//base:sys",
    ],
)

cc_library(
    name = "wait",
    srcs = [
        "await.cc",
        "epoll_member.cc",
        "epoll_set.cc",
        "epoll_wait.cc",
        "poll.cc",
        "sleeper.cc",
    ],
    hdrs = [
        "await.h",
        "epoll_member.h",
        "epoll_set.h",
        "epoll_tag.h",
        "poll.h",
        "signal_mask.h",
        "sleeper.h",
    ],
    visibility = ["//smc:above_wait"],
    deps = [
        ":spinner",
        "//base:clock",
        "//base:mutex",
        "//base:private_fd",
        "//base:settings",
        "//base:signal_deferral",
        "//base:sys",
        "//smc/ring:event_source",
        "//smc/socket",
        "//smc/socket:fd_table",
        "//smc/state:publisher",
        "//smc/tcp",
    ],
)
