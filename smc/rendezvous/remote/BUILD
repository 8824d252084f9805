load("//tools/bazel:fuzz.bzl", "smcsock_fuzzer")

cc_library(
    name = "remote",
    srcs = [
        "attempt_base.cc",
        "attempt_base.h",
        "offer.cc",
        "probe.cc",
        "remote.cc",
    ],
    hdrs = ["remote.h"],
    visibility = ["//smc:above_rendezvous"],
    deps = [
        ":control_socket",
        ":handshake",
        ":mac",
        ":peer_history",
        ":proxy_check",
        ":rdma_availability",
        "//base:clock",
        "//base:private_fd",
        "//base:reason",
        "//base:settings",
        "//base:signal_deferral",
        "//base:sys",
        "//smc/key:key_file",
        "//smc/protocol:four_tuple",
        "//smc/rendezvous",
        "//smc/rendezvous:routes",
        "//smc/rendezvous:socket_owner",
        "//wr/verbs",
        "//wr/verbs:cm_id",
    ],
)

cc_library(
    name = "control_socket",
    srcs = ["control_socket.cc"],
    hdrs = ["control_socket.h"],
    deps = [
        "//base:bytes",
        "//base:private_fd",
        "//base:settings",
        "//base:sys",
        "//linkgroup:control_channel",
        "//smc/protocol:four_tuple",
    ],
)

cc_library(
    name = "handshake",
    srcs = ["handshake.cc"],
    hdrs = ["handshake.h"],
    deps = [
        ":control_socket",
        ":mac",
        ":signed_channel",
        "//base:private_fd",
        "//base:reason",
        "//base:sys",
        "//linkgroup:control_channel",
        "//smc/key:key_file",
        "//smc/protocol:four_tuple",
        "//smc/protocol:notice",
    ],
)

cc_test(
    name = "handshake_test",
    size = "small",
    srcs = ["handshake_test.cc"],
    deps = [
        ":handshake",
        ":test_wire",
        "//smc/protocol:notice",
        "@gtest",
    ],
)

cc_library(
    name = "key_cache",
    srcs = ["key_cache.cc"],
    hdrs = ["key_cache.h"],
    deps = [
        "//base:clock",
        "//base:reason",
        "//base:settings",
        "//base:sys",
        "//smc/key:key_file",
    ],
)

cc_test(
    name = "key_cache_test",
    size = "small",
    srcs = ["key_cache_test.cc"],
    deps = [
        ":key_cache",
        "//base:settings",
        "@gtest",
    ],
)

cc_library(
    name = "mac",
    srcs = ["mac.cc"],
    hdrs = ["mac.h"],
    deps = [
        "//base:bytes",
        "//base:sodium",
        "//smc/key:key_file",
    ],
)

cc_library(
    name = "peer_history",
    srcs = ["peer_history.cc"],
    hdrs = ["peer_history.h"],
    deps = [
        "//base:clock",
        "//base:reason",
        "//smc/protocol:four_tuple",
    ],
)

cc_test(
    name = "peer_history_test",
    size = "small",
    srcs = ["peer_history_test.cc"],
    deps = [
        ":peer_history",
        "@gtest",
    ],
)

cc_library(
    name = "proxy_check",
    srcs = ["proxy_check.cc"],
    hdrs = ["proxy_check.h"],
    deps = [
        "//base:clock",
        "//base:reason",
        "//base:sys",
        "//smc/rendezvous",
        "//smc/socket/syn:record",
        "//smc/socket/syn:saved",
    ],
)

cc_library(
    name = "rdma_availability",
    srcs = ["rdma_availability.cc"],
    hdrs = ["rdma_availability.h"],
    deps = [
        ":key_cache",
        ":peer_history",
        "//base:clock",
        "//base:mutex",
        "//base:reason",
        "//base:signal_deferral",
        "//base:sys",
        "//smc/key:key_file",
        "//smc/protocol:four_tuple",
        "//wr/verbs:cm_id",
    ],
)

cc_library(
    name = "signed_channel",
    srcs = ["signed_channel.cc"],
    hdrs = ["signed_channel.h"],
    deps = [
        ":control_socket",
        ":mac",
        "//base:bytes",
        "//base:private_fd",
        "//base:sys",
        "//linkgroup:control_channel",
        "//smc/key:key_file",
    ],
)

cc_test(
    name = "signed_channel_test",
    size = "small",
    srcs = ["signed_channel_test.cc"],
    deps = [
        ":signed_channel",
        ":test_wire",
        "//base:sys",
        "@gtest",
    ],
)

cc_library(
    name = "symbol",
    hdrs = ["symbol.h"],
)

cc_library(
    name = "test_wire",
    testonly = True,
    hdrs = ["test_wire.h"],
    deps = [
        ":control_socket",
        "//base:bytes",
        "//base:private_fd",
    ],
)

smcsock_fuzzer(
    name = "control_fuzzer",
    srcs = ["control_fuzzer.cc"],
    deps = [
        ":handshake",
        ":signed_channel",
        ":test_wire",
    ],
)

# Static, so that the lab can copy it into a guest.
cc_test(
    name = "remote_test",
    size = "small",
    srcs = ["remote_test.cc"],
    linkstatic = True,
    visibility = ["//tests/standin:__pkg__"],
    deps = [
        ":control_socket",
        ":handshake",
        ":rdma_availability",
        ":remote",
        ":test_wire",
        "//base:settings",
        "//base:sys",
        "//smc/key:key_file",
        "//wr/verbs:cm_id",
        "@gtest",
    ],
)

cc_test(
    name = "control_socket_test",
    size = "small",
    srcs = ["control_socket_test.cc"],
    linkstatic = True,
    deps = [
        ":control_socket",
        "//base:clock",
        "//base:sys",
        "@gtest",
    ],
)
