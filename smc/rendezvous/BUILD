package(default_visibility = [
    "//smc:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "four_tuple",
    srcs = ["four_tuple.cc"],
    hdrs = ["four_tuple.h"],
    deps = [
        "//base:bytes",
        "//base:sys",
    ],
)

cc_library(
    name = "rendezvous",
    hdrs = ["rendezvous.h"],
    deps = [
        ":four_tuple",
        "//base:clock",
        "//base:reason",
        "//linkgroup:control_channel",
        "//wr:provider",
    ],
)

cc_library(
    name = "abstract_address",
    hdrs = ["abstract_address.h"],
    deps = ["//base:bytes"],
)

cc_library(
    name = "local",
    srcs = ["local.cc"],
    hdrs = ["local.h"],
    deps = [
        ":abstract_address",
        ":four_tuple",
        ":rendezvous",
        ":socket_owner",
        ":unix_channel",
        "//base:clock",
        "//base:linger_guard",
        "//base:private_fd",
        "//base:reason",
        "//base:sys",
        "//wr/shm",
    ],
)

cc_library(
    name = "protection",
    srcs = ["protection.cc"],
    hdrs = ["protection.h"],
    deps = [
        ":four_tuple",
        ":routes",
        "//base:private_fd",
        "//base:reason",
        "//base:sys",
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
    visibility = ["//visibility:private"],
    deps = [
        ":four_tuple",
        "//base:bytes",
        "//base:private_fd",
        "//base:sys",
    ],
)

cc_library(
    name = "socket_owner",
    srcs = ["socket_owner.cc"],
    hdrs = ["socket_owner.h"],
    deps = [
        ":four_tuple",
        "//base:private_fd",
        "//base:sys",
    ],
)

cc_library(
    name = "unix_channel",
    srcs = ["unix_channel.cc"],
    hdrs = ["unix_channel.h"],
    deps = [
        "//base:linger_guard",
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
        "//smc/socket:test_connection",
        "@gtest",
    ],
)
