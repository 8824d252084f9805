load("//tools/bazel:fuzz.bzl", "smcsock_fuzzer")

cc_library(
    name = "audit",
    srcs = ["audit.cc"],
    hdrs = ["audit.h"],
    deps = [
        ":function_table",
        ":image",
        ":instruction",
    ],
)

smcsock_fuzzer(
    name = "audit_fuzzer",
    srcs = ["audit_fuzzer.cc"],
    deps = [
        ":audit",
        ":image",
        ":test_program",
        "//smc/launch:elf_file",
        "//smc/launch:program",
    ],
)

cc_test(
    name = "audit_test",
    size = "small",
    srcs = ["audit_test.cc"],
    linkstatic = True,
    deps = [
        ":audit",
        ":test_program",
        "//smc/launch:elf_file",
        "//smc/launch:program",
        "@gtest",
    ],
)

cc_library(
    name = "dispatch",
    srcs = [
        "dispatch.cc",
        "entry.S",
    ],
    hdrs = ["dispatch.h"],
    deps = [
        ":entry",
        ":own_file",
        ":signals",
        ":threads",
        "//base:arch",
        "//base:clock",
        "//base:sys",
        "//smc/launch",
        "//smc/process",
        "//smc/syscalls:table",
    ],
)

cc_library(
    name = "entry",
    hdrs = ["entry.h"],
    deps = ["//base:glibc"],
)

cc_library(
    name = "function_table",
    srcs = ["function_table.cc"],
    hdrs = ["function_table.h"],
    deps = [":image"],
)

cc_library(
    name = "image",
    hdrs = ["image.h"],
    visibility = ["//smc:above_go"],
    deps = ["//smc/launch:elf_file"],
)

cc_library(
    name = "instruction",
    srcs = ["instruction.cc"],
    hdrs = ["instruction.h"],
    deps = [":image"],
)

cc_test(
    name = "entry_test",
    size = "small",
    srcs = [
        "entry.S",
        "entry_test.cc",
    ],
    linkstatic = True,
    deps = [
        ":entry",
        "@gtest",
    ],
)

cc_test(
    name = "instruction_test",
    size = "small",
    srcs = ["instruction_test.cc"],
    linkstatic = True,
    deps = [
        ":instruction",
        "@gtest",
    ],
)

cc_library(
    name = "loader",
    srcs = ["loader.cc"],
    # The C++ runtime would be one more library, or a second thread-local variable.
    copts = ["-fno-exceptions"],
    visibility = ["//smc:above_go"],
    deps = [
        ":loader_interface",
        "//base:arch",
        "//base:sys",
        "//smc/launch:elf_file",
        "//smc/launch:file",
        "//smc/launch:names",
    ],
)

cc_library(
    name = "loader_interface",
    hdrs = ["loader.h"],
    visibility = ["//smc:above_go"],
)

cc_library(
    name = "own_file",
    srcs = ["own_file.cc"],
    hdrs = ["own_file.h"],
    deps = [
        "//base:sys",
        "//smc/syscalls:table",
    ],
)

cc_library(
    name = "patch",
    srcs = ["patch.cc"],
    hdrs = ["patch.h"],
    deps = [
        ":audit",
        ":entry",
        ":image",
        "//base:arch",
        "//base:sys",
    ],
)

cc_library(
    name = "serve",
    srcs = ["serve.cc"],
    hdrs = ["serve.h"],
    visibility = ["//smc:above_go"],
    deps = [
        ":audit",
        ":dispatch",
        ":image",
        ":own_file",
        ":patch",
        ":signals",
        ":threads",
        "//base:reason",
        "//base:settings",
        "//smc/launch",
        "//smc/launch:elf_file",
        "//smc/process",
        "//smc/wait:spinner",
    ],
)

cc_library(
    name = "signals",
    srcs = ["signals.cc"],
    hdrs = ["signals.h"],
    visibility = ["//smc:above_go"],
    deps = [
        ":entry",
        "//base:arch",
        "//base:glibc",
        "//base:signal_deferral",
        "//base:sys",
        "//smc/process",
        "//smc/socket:lease_slot",
    ],
)

cc_library(
    name = "test_program",
    testonly = True,
    hdrs = ["test_program.h"],
    deps = [
        ":audit",
        ":image",
        "//smc/launch:elf_file",
    ],
)

cc_library(
    name = "threads",
    srcs = ["threads.cc"],
    hdrs = ["threads.h"],
    deps = [
        ":entry",
        "//base:arch",
        "//base:clock",
        "//base:glibc",
        "//base:signal_deferral",
        "//base:sys",
        "//smc/process",
    ],
)
