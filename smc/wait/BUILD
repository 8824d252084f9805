cc_library(
    name = "spinner",
    srcs = ["spinner.cc"],
    hdrs = ["spinner.h"],
    visibility = ["//smc:above_wait"],
    deps = [
        ":sleep_cost",
        ":spin_policy",
        "//base:clock",
        "//base:glibc",
        "//base:settings",
        "//base:signal_deferral",
        "//base:sys",
        "//base:woke_peer",
        "//smc/state:publisher",
    ],
)

cc_library(
    name = "wait",
    srcs = [
        "await.cc",
        "poll.cc",
    ],
    hdrs = [
        "await.h",
        "poll.h",
    ],
    visibility = ["//smc:above_wait"],
    deps = [
        ":epoll_set",
        ":signal_mask",
        ":sleep_cost",
        ":sleeper",
        ":spinner",
        "//base:clock",
        "//base:signal_deferral",
        "//base:sys",
        "//base:timing",
        "//smc/lease",
        "//smc/lease:lease_timer",
        "//smc/socket",
        "//smc/socket:hand_back",
        "//smc/socket:lease_slot",
        "//smc/socket:sharing",
        "//smc/state:publisher",
    ],
)

cc_library(
    name = "echo_filter",
    srcs = ["echo_filter.cc"],
    hdrs = ["echo_filter.h"],
    visibility = ["//smc:above_wait"],
    deps = [
        ":epoll_set",
        ":wait",
        "//base:clock",
        "//base:sys",
        "//smc/socket:fd_table",
        "//smc/socket/syn:echo",
        "//smc/socket/syn:record",
    ],
)

cc_library(
    name = "epoll_alarm",
    hdrs = ["epoll_alarm.h"],
    deps = [
        ":epoll_tag",
        ":spare_alarms",
        "//base:private_fd",
        "//base:sys",
    ],
)

cc_library(
    name = "epoll_core",
    srcs = ["epoll_core.cc"],
    hdrs = ["epoll_core.h"],
    deps = [
        ":epoll_alarm",
        ":epoll_sources",
        ":epoll_tag",
        ":kernel_edges",
        ":ready_list",
        ":sleeper_count",
        "//base:mutex",
        "//base:signal_deferral",
        "//smc/ring:event_source",
        "//smc/socket",
        "//smc/socket:lease_slot",
    ],
)

cc_library(
    name = "epoll_sources",
    srcs = ["epoll_sources.cc"],
    hdrs = ["epoll_sources.h"],
    deps = [
        ":epoll_tag",
        "//smc/ring:event_source",
    ],
)

cc_library(
    name = "epoll_tag",
    hdrs = ["epoll_tag.h"],
    deps = ["//base:sys"],
)

cc_library(
    name = "epoll_trigger",
    hdrs = ["epoll_trigger.h"],
)

cc_test(
    name = "epoll_trigger_test",
    size = "small",
    srcs = ["epoll_trigger_test.cc"],
    linkstatic = True,
    deps = [
        ":epoll_trigger",
        "@gtest",
    ],
)

cc_library(
    name = "epoll_waiter",
    srcs = ["epoll_waiter.cc"],
    hdrs = ["epoll_waiter.h"],
    deps = [
        ":epoll_core",
        ":signal_mask",
        ":sleep_cost",
        ":sleeper",
        ":sleeper_count",
        ":spinner",
        "//base:clock",
        "//base:mutex",
        "//base:signal_deferral",
        "//base:sys",
        "//smc/socket:fd_table",
    ],
)

cc_test(
    name = "epoll_waiter_test",
    size = "small",
    srcs = ["epoll_waiter_test.cc"],
    linkstatic = True,
    deps = [
        ":epoll_core",
        ":epoll_waiter",
        "//base:private_fd",
        "//base:sys",
        "//linkgroup:test_groups",
        "//smc/ring:link_events",
        "@gtest",
    ],
)

cc_library(
    name = "kernel_edges",
    hdrs = ["kernel_edges.h"],
    deps = ["//base:mutex"],
)

cc_library(
    name = "ready_list",
    hdrs = ["ready_list.h"],
)

cc_test(
    name = "ready_list_test",
    size = "small",
    srcs = ["ready_list_test.cc"],
    linkstatic = True,
    deps = [
        ":ready_list",
        "@gtest",
    ],
)

cc_library(
    name = "sleeper_count",
    hdrs = ["sleeper_count.h"],
)

cc_library(
    name = "spin_policy",
    srcs = ["spin_policy.cc"],
    hdrs = ["spin_policy.h"],
    deps = ["//base:clock"],
)

cc_test(
    name = "spin_policy_test",
    size = "small",
    srcs = ["spin_policy_test.cc"],
    linkstatic = True,
    deps = [
        ":spin_policy",
        "@gtest",
    ],
)

cc_library(
    name = "epoll_member",
    srcs = ["epoll_member.cc"],
    hdrs = ["epoll_member.h"],
    deps = [
        ":epoll_core",
        ":epoll_trigger",
        "//base:mutex",
        "//base:settings",
        "//base:sys",
        "//smc/lease",
        "//smc/lease:watch_list",
        "//smc/socket",
        "//smc/socket:fd_table",
        "//smc/state:publisher",
        "//smc/tcp",
        "//smc/tcp:ownership",
    ],
)

cc_library(
    name = "epoll_set",
    srcs = ["epoll_set.cc"],
    hdrs = ["epoll_set.h"],
    visibility = ["//smc:above_wait"],
    deps = [
        ":epoll_core",
        ":epoll_member",
        ":epoll_tag",
        ":epoll_waiter",
        "//base:clock",
        "//base:mutex",
        "//base:reason",
        "//base:signal_deferral",
        "//smc/socket",
        "//smc/socket:fd_table",
        "//smc/socket:hand_back",
        "//smc/socket:sharing",
    ],
)

cc_library(
    name = "signal_mask",
    hdrs = ["signal_mask.h"],
    deps = ["//base:sys"],
)

cc_library(
    name = "sleeper",
    srcs = ["sleeper.cc"],
    hdrs = ["sleeper.h"],
    visibility = ["//smc:above_wait"],
    deps = [
        ":sleep_cost",
        ":spare_alarms",
        "//base:clock",
        "//base:private_fd",
        "//base:signal_deferral",
        "//base:sys",
        "//smc/lease",
    ],
)

cc_library(
    name = "sleep_cost",
    srcs = ["sleep_cost.cc"],
    hdrs = ["sleep_cost.h"],
    deps = [
        "//base:clock",
        "//base:glibc",
        "//base:sys",
    ],
)

cc_library(
    name = "spare_alarms",
    srcs = ["spare_alarms.cc"],
    hdrs = ["spare_alarms.h"],
    visibility = ["//smc:above_wait"],
    deps = [
        "//base:mutex",
        "//base:private_fd",
        "//base:sys",
    ],
)
