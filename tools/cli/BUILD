load("//tools/bazel:fuzz.bzl", "smcsock_fuzzer")

cc_library(
    name = "explain",
    srcs = [
        "explain.cc",
        "troubleshooting.cc",
    ],
    hdrs = ["explain.h"],
    deps = [
        ":file",
        ":snapshot",
        ":tcp_table",
        "//base:reason",
        "//smc/state:layout",
        "//wr/verbs:cm_id",
        "@absl",
    ],
)

cc_library(
    name = "exporter",
    srcs = ["exporter.cc"],
    hdrs = ["exporter.h"],
    linkopts = [
        "-l:libevent_extra.a",
        "-l:libevent_core.a",
    ],
    linkstatic = True,
    deps = [
        ":terminal",
        "@absl",
    ],
)

cc_library(
    name = "families",
    srcs = ["families.cc"],
    hdrs = ["families.h"],
    deps = [
        ":file",
        ":process_files",
        ":snapshot",
        "//base:clock",
        "//smc/state:layout",
    ],
)

cc_library(
    name = "main",
    srcs = ["main.cc"],
    visibility = ["//tools:__pkg__"],
    deps = [
        ":commands",
        ":library",
        ":probe",
        ":terminal",
        "//base:settings",
        "//base:version",
        "//tools/bench",
        "//tools/check",
        "@absl",
    ],
)

cc_library(
    name = "checks",
    srcs = [
        "checks.cc",
        "key_check.cc",
        "shared_dir_checks.cc",
        "shared_dir_checks.h",
    ],
    hdrs = [
        "checks.h",
        "key_check.h",
    ],
    visibility = ["//tools/check:__pkg__"],
    deps = [
        ":environment",
        ":file",
        ":library",
        ":names",
        ":probe",
        "//base:settings",
        "//base:sodium",
        "//base:sys",
        "//smc/key:key_file",
        "//smc/socket/syn:error_queue",
        "//smc/socket/syn:segment",
        "//wr/verbs:inventory",
        "@absl",
    ],
)

cc_library(
    name = "commands",
    srcs = [
        "connections.cc",
        "devices.cc",
        "doctor.cc",
        "drop_in.cc",
        "keygen.cc",
        "linkgroups.cc",
        "pause.cc",
        "run.cc",
        "settings.cc",
        "stats.cc",
        "top.cc",
    ],
    hdrs = ["commands.h"],
    deps = [
        ":cause",
        ":checks",
        ":counters",
        ":environment",
        ":explain",
        ":exporter",
        ":families",
        ":file",
        ":json",
        ":library",
        ":listing",
        ":names",
        ":pause_switch",
        ":program",
        ":prometheus",
        ":rates",
        ":snapshot",
        ":terminal",
        ":unit",
        "//base:clock",
        "//base:reason",
        "//smc/key:key_file",
        "//smc/launch:program",
        "//smc/state:layout",
        "//wr:link_failure",
        "//wr:provider",
        "//wr/verbs:inventory",
        "@absl",
    ],
)

cc_library(
    name = "counters",
    srcs = ["counters.cc"],
    hdrs = ["counters.h"],
    deps = [
        ":snapshot",
        "//base:reason",
        "//smc/state:layout",
    ],
)

cc_library(
    name = "environment",
    srcs = ["environment.cc"],
    hdrs = ["environment.h"],
    deps = [
        ":file",
        "//base:settings",
        "@absl",
    ],
)

cc_library(
    name = "file",
    srcs = ["file.cc"],
    hdrs = ["file.h"],
    visibility = ["//tools/check:__pkg__"],
    deps = ["@absl"],
)

cc_library(
    name = "json",
    srcs = ["json.cc"],
    hdrs = ["json.h"],
    deps = [
        ":cause",
        ":checks",
        ":counters",
        ":environment",
        ":explain",
        ":names",
        ":rates",
        ":snapshot",
        "//base:reason",
        "//wr:link_failure",
        "//wr/verbs:inventory",
    ],
)

cc_library(
    name = "library",
    srcs = ["library.cc"],
    hdrs = ["library.h"],
    visibility = ["//tools/bench:__pkg__"],
    deps = [
        ":file",
        "@absl",
    ],
)

cc_library(
    name = "listing",
    srcs = ["listing.cc"],
    hdrs = ["listing.h"],
    deps = [
        ":names",
        ":snapshot",
        ":terminal",
        "@absl",
    ],
)

cc_library(
    name = "cause",
    srcs = ["cause.cc"],
    hdrs = ["cause.h"],
    deps = [
        "//base:reason",
        "//smc/state:cause",
        "//smc/state:layout",
        "@absl",
    ],
)

cc_library(
    name = "names",
    srcs = ["names.cc"],
    hdrs = ["names.h"],
    visibility = ["//tools/check:__pkg__"],
    deps = [
        ":tcp_table",
        "//smc/state:layout",
        "//wr:provider",
        "//wr/verbs:inventory",
        "@absl",
    ],
)

cc_library(
    name = "pause_switch",
    srcs = ["pause_switch.cc"],
    hdrs = ["pause_switch.h"],
    deps = [
        ":file",
        ":process_files",
        "//smc/state:layout",
    ],
)

cc_library(
    name = "probe",
    srcs = ["probe.cc"],
    hdrs = ["probe.h"],
    deps = [
        ":file",
        ":library",
        ":snapshot",
        "//base:clock",
        "//base:reason",
        "@absl",
    ],
)

cc_library(
    name = "process_files",
    srcs = ["process_files.cc"],
    hdrs = ["process_files.h"],
    deps = [
        ":file",
        "//smc/state:layout",
        "@absl",
    ],
)

cc_library(
    name = "program",
    srcs = ["program.cc"],
    hdrs = ["program.h"],
    deps = [
        ":terminal",
        "//smc/launch",
        "//smc/launch:file",
        "//smc/launch:names",
        "@absl",
    ],
)

cc_library(
    name = "prometheus",
    srcs = ["prometheus.cc"],
    hdrs = ["prometheus.h"],
    deps = [
        ":counters",
        ":names",
        ":snapshot",
        "//base:clock",
        "@absl",
    ],
)

cc_library(
    name = "rates",
    srcs = ["rates.cc"],
    hdrs = ["rates.h"],
    deps = [
        ":counters",
        ":snapshot",
    ],
)

cc_library(
    name = "snapshot",
    srcs = ["snapshot.cc"],
    hdrs = ["snapshot.h"],
    visibility = ["//tools:__subpackages__"],
    deps = [
        ":file",
        ":process_files",
        ":state_file",
        ":tcp_table",
        "//base:reason",
        "//smc/state:layout",
        "@absl",
    ],
)

cc_test(
    name = "snapshot_test",
    size = "small",
    srcs = ["snapshot_test.cc"],
    deps = [
        ":counters",
        ":file",
        ":names",
        ":rates",
        ":snapshot",
        "//wr:provider",
        "@gtest",
    ],
)

cc_library(
    name = "state_file",
    srcs = ["state_file.cc"],
    hdrs = ["state_file.h"],
    deps = [
        "//smc/state:layout",
        "//wr:provider",
    ],
)

smcsock_fuzzer(
    name = "state_file_fuzzer",
    srcs = ["state_file_fuzzer.cc"],
    deps = [
        ":names",
        ":prometheus",
        ":state_file",
        ":terminal",
    ],
)

# Lets a program run on glibc 2.34, with no other library.
cc_library(
    name = "static_runtime",
    srcs = ["find_object.cc"],
    linkopts = [
        "-l:libstdc++.a",
        "-static-libgcc",
    ],
    linkstatic = True,
    visibility = ["//tools:__subpackages__"],
    deps = ["//base:glibc_floor"],
    alwayslink = True,
)

cc_library(
    name = "tcp_table",
    srcs = ["tcp_table.cc"],
    hdrs = ["tcp_table.h"],
    deps = [
        ":file",
        "@absl",
    ],
)

cc_library(
    name = "terminal",
    srcs = ["terminal.cc"],
    hdrs = ["terminal.h"],
    visibility = ["//tools:__subpackages__"],
    deps = ["@absl"],
)

cc_test(
    name = "terminal_test",
    size = "small",
    srcs = ["terminal_test.cc"],
    deps = [
        ":terminal",
        "@gtest",
    ],
)

cc_library(
    name = "unit",
    srcs = ["unit.cc"],
    hdrs = ["unit.h"],
    deps = [
        ":file",
        "@absl",
    ],
)

cc_test(
    name = "unit_test",
    size = "small",
    srcs = ["unit_test.cc"],
    deps = [
        ":unit",
        "@gtest",
    ],
)

# The rows of the table of reasons, so that smcctl gives the manual's remedies.
genrule(
    name = "troubleshooting",
    srcs = ["//docs:troubleshooting.md"],
    outs = ["troubleshooting.cc"],
    cmd = """{
        echo 'namespace smcsock::cli { extern const char kTroubleshooting[] = R"page('
        grep '^| `' $<
        echo ')page"; }'
    } > $@""",
)
