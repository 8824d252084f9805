load("//tools/bazel:fuzz.bzl", "smcsock_fuzzer")

cc_library(
    name = "shared",
    srcs = ["shared.cc"],
    hdrs = ["shared.h"],
    visibility = ["//smc:above_rendezvous"],
    deps = [
        ":connection",
        ":folder",
        ":offer",
        ":probe",
        "//base:signal_deferral",
        "//smc/rendezvous",
        "//smc/rendezvous:socket_owner",
        "//smc/socket/syn:record",
    ],
)

cc_library(
    name = "connection",
    srcs = ["connection.cc"],
    hdrs = ["connection.h"],
    deps = [
        ":guess_limit",
        ":proof",
        "//base:clock",
        "//base:linger_guard",
        "//base:reason",
        "//base:sys",
        "//smc/rendezvous",
        "//smc/rendezvous:unix_channel",
        "//smc/socket/syn:echo",
        "//smc/socket/syn:record",
        "//smc/socket/syn:saved",
        "//smc/socket/syn:segment",
        "//wr/shm",
    ],
)

cc_library(
    name = "folder",
    srcs = ["folder.cc"],
    hdrs = ["folder.h"],
    visibility = ["//smc:above_rendezvous"],
    deps = [
        ":proof",
        "//base:clock",
        "//base:private_fd",
        "//base:reason",
        "//base:settings",
        "//base:sys",
        "//smc/socket/syn:segment",
    ],
)

cc_library(
    name = "offer",
    srcs = ["offer.cc"],
    hdrs = ["offer.h"],
    deps = [
        ":connection",
        ":folder",
        ":proof",
        "//base:linger_guard",
        "//base:private_fd",
        "//base:sys",
        "//smc/rendezvous",
        "//smc/rendezvous:unix_channel",
    ],
)

cc_library(
    name = "probe",
    srcs = ["probe.cc"],
    hdrs = ["probe.h"],
    deps = [
        ":connection",
        ":folder",
        ":proof",
        "//smc/rendezvous",
        "//smc/rendezvous:unix_channel",
    ],
)

cc_library(
    name = "proof",
    srcs = ["proof.cc"],
    hdrs = ["proof.h"],
    visibility = ["//smc:above_rendezvous"],
    deps = [
        "//base:bytes",
        "//base:sodium",
        "//base:sys",
        "//smc/protocol:four_tuple",
        "//smc/socket/syn:segment",
    ],
)

cc_library(
    name = "guess_limit",
    hdrs = ["guess_limit.h"],
    deps = [
        "//base:clock",
        "//base:mutex",
    ],
)

cc_test(
    name = "proof_test",
    size = "small",
    srcs = ["proof_test.cc"],
    linkstatic = True,
    deps = [
        ":proof",
        "@gtest",
    ],
)

cc_test(
    name = "guess_limit_test",
    size = "small",
    srcs = ["guess_limit_test.cc"],
    linkstatic = True,
    deps = [
        ":guess_limit",
        "@gtest",
    ],
)

smcsock_fuzzer(
    name = "proof_fuzzer",
    srcs = ["proof_fuzzer.cc"],
    deps = [":proof"],
)
