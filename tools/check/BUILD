load("//tools/bazel:fuzz.bzl", "smcsock_fuzzer")

cc_library(
    name = "check",
    srcs = ["check.cc"],
    hdrs = ["check.h"],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        ":diagnosis",
        ":host",
        ":messages",
        ":options",
        ":print",
        ":sockets",
        ":traffic",
        ":trial",
        "//base:clock",
        "//tools/cli:terminal",
        "@absl",
    ],
)

cc_library(
    name = "diagnosis",
    srcs = ["diagnosis.cc"],
    hdrs = ["diagnosis.h"],
    deps = [
        ":report",
        "//base:reason",
        "//tools/cli:checks",
        "@absl",
    ],
)

cc_test(
    name = "diagnosis_test",
    size = "small",
    srcs = ["diagnosis_test.cc"],
    linkstatic = True,
    deps = [
        ":diagnosis",
        "//base:reason",
        "@gtest",
    ],
)

cc_library(
    name = "host",
    srcs = ["host.cc"],
    hdrs = ["host.h"],
    deps = [
        ":report",
        ":sockets",
        "//base:settings",
        "//base:version",
        "//smc/key:key_file",
        "//tools/cli:checks",
        "//tools/cli:file",
        "//tools/cli:names",
        "//wr/verbs:inventory",
        "@absl",
    ],
)

cc_library(
    name = "messages",
    srcs = ["messages.cc"],
    hdrs = ["messages.h"],
    deps = [
        ":report",
        ":sockets",
        "//base:clock",
    ],
)

smcsock_fuzzer(
    name = "messages_fuzzer",
    srcs = ["messages_fuzzer.cc"],
    corpus = glob(["messages_fuzzer_corpus/*"]),
    deps = [
        ":diagnosis",
        ":messages",
    ],
)

cc_library(
    name = "options",
    hdrs = ["options.h"],
    visibility = ["//tools/cli:__pkg__"],
)

cc_library(
    name = "print",
    srcs = ["print.cc"],
    hdrs = ["print.h"],
    deps = [
        ":diagnosis",
        ":report",
        "//base:clock",
        "//tools/cli:terminal",
        "@absl",
    ],
)

cc_library(
    name = "report",
    hdrs = ["report.h"],
    deps = ["//tools/cli:checks"],
)

cc_library(
    name = "sockets",
    srcs = ["sockets.cc"],
    hdrs = ["sockets.h"],
    deps = [
        "//base:clock",
        "@absl",
    ],
)

cc_library(
    name = "traffic",
    srcs = ["traffic.cc"],
    hdrs = ["traffic.h"],
    deps = [
        ":report",
        ":sockets",
        "//base:clock",
        "//tools/bench:histogram",
    ],
)

cc_library(
    name = "trial",
    srcs = ["trial.cc"],
    hdrs = ["trial.h"],
    deps = [
        ":host",
        ":messages",
        ":options",
        ":report",
        ":traffic",
        "//base:reason",
        "//base:settings",
        "//tools/cli:names",
        "//tools/cli:snapshot",
        "@absl",
    ],
)
