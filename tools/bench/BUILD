cc_library(
    name = "bench",
    srcs = ["bench.cc"],
    hdrs = ["bench.h"],
    visibility = ["//tools:__subpackages__"],
    deps = [
        ":catalog",
        ":report",
        ":trial",
        ":worker",
        "//base:clock",
        "//tools/cli:terminal",
        "@absl",
    ],
)

py_test(
    name = "bench_test",
    srcs = ["bench_test.py"],
    data = [
        "run",
        "//preload:libsmcsock-preload.so",
        "//tools:smcctl",
    ],
    deps = [":run_parts"],
)

cc_library(
    name = "catalog",
    srcs = ["catalog.cc"],
    hdrs = ["catalog.h"],
    deps = [
        ":job",
        "@absl",
    ],
)

cc_library(
    name = "channel",
    hdrs = [
        "bare_ring.h",
        "channel.h",
    ],
    linkopts = ["-ldl"],
    deps = [
        ":job",
        ":message",
        ":os",
        "//base:sys",
        "//smc/api:headers",
    ],
)

cc_library(
    name = "histogram",
    hdrs = ["histogram.h"],
    visibility = ["//tools/check:__pkg__"],
)

cc_test(
    name = "histogram_test",
    size = "small",
    srcs = ["histogram_test.cc"],
    deps = [
        ":histogram",
        "@gtest",
    ],
)

cc_library(
    name = "job",
    hdrs = ["job.h"],
    deps = [":shape"],
)

cc_library(
    name = "line",
    srcs = ["line.cc"],
    hdrs = ["line.h"],
    deps = [
        ":job",
        ":os",
        "//base:clock",
        "@absl",
    ],
)

cc_library(
    name = "message",
    srcs = ["message.cc"],
    hdrs = ["message.h"],
)

cc_test(
    name = "message_test",
    size = "small",
    srcs = ["message_test.cc"],
    deps = [
        ":message",
        "@gtest",
    ],
)

cc_library(
    name = "meter",
    srcs = ["meter.cc"],
    hdrs = ["meter.h"],
    deps = [
        ":histogram",
        ":job",
        ":message",
        ":os",
        "//base:clock",
    ],
)

cc_library(
    name = "os",
    srcs = ["os.cc"],
    hdrs = ["os.h"],
    deps = [
        "//base:clock",
        "//base:sys",
    ],
)

cc_library(
    name = "probe",
    srcs = ["probe.cc"],
    hdrs = ["probe.h"],
    deps = [
        ":job",
        ":os",
        "//base:timing",
        "//tools/cli:snapshot",
    ],
)

cc_library(
    name = "report",
    srcs = ["report.cc"],
    hdrs = ["report.h"],
    deps = [
        ":catalog",
        ":job",
        "//base:version",
        "//tools/cli:terminal",
        "@absl",
    ],
)

cc_library(
    name = "roles",
    srcs = [
        "alone.cc",
        "client.cc",
        "server.cc",
        "traffic.cc",
    ],
    hdrs = ["roles.h"],
    deps = [
        ":channel",
        ":job",
        ":meter",
        ":os",
        "//base:clock",
    ],
)

py_library(
    name = "run_parts",
    srcs = [
        "databases.py",
        "plots.py",
        "programs.py",
        "sessions.py",
        "tables.py",
        "web.py",
    ],
    deps = ["//tests/support"],
)

cc_library(
    name = "shape",
    srcs = ["shape.cc"],
    hdrs = ["shape.h"],
    deps = ["@absl"],
)

cc_test(
    name = "shape_test",
    size = "small",
    srcs = ["shape_test.cc"],
    deps = [
        ":shape",
        "@gtest",
    ],
)

cc_library(
    name = "trial",
    srcs = ["trial.cc"],
    hdrs = ["trial.h"],
    deps = [
        ":catalog",
        ":channel",
        ":job",
        ":os",
        ":probe",
        ":worker",
    ],
)

cc_library(
    name = "worker",
    srcs = ["worker.cc"],
    hdrs = ["worker.h"],
    deps = [
        ":catalog",
        ":channel",
        ":line",
        ":os",
        ":roles",
        "//tools/cli:library",
    ],
)
