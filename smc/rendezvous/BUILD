cc_library(
    name = "rendezvous",
    hdrs = ["rendezvous.h"],
    visibility = ["//smc:above_rendezvous"],
    deps = [
        "//base:clock",
        "//base:reason",
        "//linkgroup:control_channel",
        "//linkgroup:link_group",
        "//smc/protocol:four_tuple",
        "//smc/state:layout",
        "//wr:provider",
    ],
)

cc_library(
    name = "local",
    srcs = ["local.cc"],
    hdrs = ["local.h"],
    visibility = ["//smc:above_rendezvous"],
    deps = [
        ":rendezvous",
        ":socket_owner",
        ":unix_channel",
        "//base:abstract_address",
        "//base:linger_guard",
        "//base:private_fd",
        "//base:sys",
        "//smc/rendezvous/shared",
        "//wr/shm",
    ],
)

cc_library(
    name = "protection",
    srcs = ["protection.cc"],
    hdrs = ["protection.h"],
    visibility = ["//smc:above_rendezvous"],
    deps = [
        ":routes",
        "//base:private_fd",
        "//base:reason",
        "//base:sys",
        "//smc/protocol:four_tuple",
    ],
)

cc_test(
    name = "protection_test",
    size = "small",
    srcs = ["protection_test.cc"],
    linkstatic = True,
    deps = [
        ":protection",
        "//base:sys",
        "@gtest",
    ],
)

cc_library(
    name = "routes",
    srcs = ["routes.cc"],
    hdrs = ["routes.h"],
    visibility = ["//smc:above_rendezvous"],
    deps = [
        "//base:bytes",
        "//base:private_fd",
        "//base:sys",
        "//smc/protocol:four_tuple",
    ],
)

cc_library(
    name = "socket_owner",
    srcs = ["socket_owner.cc"],
    hdrs = ["socket_owner.h"],
    visibility = ["//smc:above_rendezvous"],
    deps = [
        "//base:private_fd",
        "//base:reason",
        "//base:sys",
        "//smc/protocol:four_tuple",
    ],
)

cc_library(
    name = "unix_channel",
    srcs = ["unix_channel.cc"],
    hdrs = ["unix_channel.h"],
    visibility = ["//smc:above_rendezvous"],
    deps = [
        ":foreign_file",
        "//base:linger_guard",
        "//base:mutex",
        "//base:private_fd",
        "//base:sys",
        "//linkgroup:control_channel",
    ],
)

cc_test(
    name = "local_test",
    size = "small",
    srcs = ["local_test.cc"],
    linkstatic = True,
    deps = [
        ":local",
        ":socket_owner",
        "//base:sys",
        "//smc/tcp:test_connection",
        "@gtest",
    ],
)

cc_library(
    name = "strategies",
    srcs = ["strategies.cc"],
    hdrs = ["strategies.h"],
    visibility = ["//smc:above_rendezvous"],
    deps = [
        ":local",
        ":rendezvous",
        "//smc/rendezvous/remote",
        "//smc/rendezvous/shared",
    ],
)

cc_library(
    name = "foreign_file",
    srcs = ["foreign_file.cc"],
    hdrs = ["foreign_file.h"],
    deps = [
        "//base:clock",
        "//base:sys",
    ],
)
