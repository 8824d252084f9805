package(default_visibility = ["//visibility:public"])

# Each folder uses only those before it. A target that other folders need is visible to
# `above_<its folder>`, and every other target is private.
FOLDERS = [
    "state",
    "key",
    "protocol",
    "mailbox",
    "tcp",
    "ring",
    "lease",
    "socket",
    "wait",
    "clc",
    "rendezvous",
    "progress",
    "io",
    "process",
    "syscalls",
    "launch",
    "go",
    "api",
]

[package_group(
    name = "above_" + folder,
    packages = ["//smc/%s/..." % above for above in FOLDERS[i:]] + [
        "//preload/...",
        "//tests/...",
        "//tools/...",
    ],
) for i, folder in enumerate(FOLDERS)]

# Linked like the preload library, whose BUILD file gives the reasons.
cc_binary(
    name = "libsmcsock.so",
    linkopts = [
        "-Wl,-soname,libsmcsock.so.0",
        "-Wl,--version-script=$(location //smc/api:exports.lds)",
        "-Wl,-Bsymbolic",
        "-Wl,-z,nodelete",
        "-Wl,-z,defs",
        "-Wl,--as-needed",
        "-l:libstdc++.a",
    ],
    linkshared = True,
    deps = [
        "//base:glibc_floor",
        "//base:own_allocator",
        "//base:unwinder",
        "//smc/api",
        "//smc/api:exports.lds",
    ],
)

# The loader looks for the soname.
genrule(
    name = "soname",
    srcs = [":libsmcsock.so"],
    outs = ["libsmcsock.so.0"],
    cmd = "cp $< $@",
)

# What programs depend on. It is always the shared library, so that the preload
# can take its place in a process that has both.
cc_library(
    name = "smcsock",
    srcs = ["libsmcsock.so.0"],
    deps = ["//smc/api:headers"],
)
