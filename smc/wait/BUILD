package(default_visibility = [
    "//smc:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "spinner",
    srcs = ["spinner.cc"],
    hdrs = ["spinner.h"],
    deps = [
        "//base:clock",
        "//base:section",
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
    visibility = [
        "//preload:__pkg__",
        "//smc:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":spinner",
        "//base:clock",
        "//base:mutex",
        "//base:private_fd",
        "//base:section",
        "//base:settings",
        "//base:sys",
        "//linkgroup:link",
        "//smc/socket",
        "//smc/socket:fd_table",
        "//smc/socket:tcp",
        "//smc/state:publisher",
    ],
)
