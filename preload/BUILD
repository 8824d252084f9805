WRAPPERS = [
    "confinement.cc",
    "data.cc",
    "descriptors.cc",
    "go.cc",
    "liburing.cc",
    "loader.cc",
    "processes.cc",
    "signals.cc",
    "sockets.cc",
    "start.cc",
    "stdio.cc",
    "syscall.cc",
    "waiting.cc",
]

cc_library(
    name = "wrappers",
    srcs = WRAPPERS + [
        "go.h",
        "launching.cc",
        "launching.h",
        "wrap.h",
    ],
    # Fortified headers define some of these names inline.
    copts = ["-U_FORTIFY_SOURCE"],
    linkstatic = True,
    deps = [
        ":libc_bindings",
        ":signal_order",
        ":symbols",
        "//base:allocator",
        "//base:arch",
        "//base:glibc",
        "//base:private_fd",
        "//base:reason",
        "//base:settings",
        "//base:signal_deferral",
        "//base:symbol_table",
        "//base:sys",
        "//smc/go:image",
        "//smc/go:loader_interface",
        "//smc/go:serve",
        "//smc/go:signals",
        "//smc/launch",
        "//smc/process",
        "//smc/process:fork_locks",
        "//smc/syscalls:confinement",
        "//smc/syscalls:data",
        "//smc/syscalls:descriptors",
        "//smc/syscalls:kernel_queues",
        "//smc/syscalls:lookup",
        "//smc/syscalls:messages",
        "//smc/syscalls:options",
        "//smc/syscalls:processes",
        "//smc/syscalls:sockets",
        "//smc/syscalls:splice",
        "//smc/syscalls:table",
        "//smc/syscalls:waiting",
    ],
    alwayslink = True,
)

cc_library(
    name = "libc_bindings",
    srcs = ["libc_bindings.cc"],
    hdrs = ["libc_bindings.h"],
    deps = [
        ":symbols",
        "//base:arch",
        "//base:clock",
        "//base:symbol_table",
        "//base:sys",
    ],
)

cc_library(
    name = "signal_order",
    srcs = ["signal_order.cc"],
    hdrs = ["signal_order.h"],
    deps = [
        "//base:glibc",
        "//base:sys",
    ],
)

cc_library(
    name = "symbols",
    srcs = ["symbols.cc"],
    hdrs = ["symbols.h"],
    deps = ["//base:symbol_table"],
)

# It is here because the library looks for it in its own folder.
cc_binary(
    name = "smcsock-go-loader",
    linkopts = ["-Wl,--as-needed"],
    visibility = ["//visibility:public"],
    deps = ["//smc/go:loader"],
)

cc_test(
    name = "symbols_test",
    size = "small",
    srcs = ["symbols_test.cc"],
    linkstatic = True,
    deps = [
        ":symbols",
        "@gtest",
    ],
)

# Exports the wrappers and smcsock_* and nothing else.
genrule(
    name = "exports",
    srcs = WRAPPERS,
    outs = ["exports.lds"],
    cmd = """{
      echo '{ global: smcsock_*;'
      sed -nE 's/^SMCSOCK_(WRAP\\([^,]*, *|WRAP_PAUSED\\(|ALIAS\\()(\\w+),.*/\\2;/p' $(SRCS)
      echo 'local: *; };'
    } >$@""",
)

genrule(
    name = "layout",
    srcs = [
        "layout.awk",
        "layout.txt",
    ],
    outs = ["layout.lds"],
    cmd = "awk -f $(location layout.awk) $(location layout.txt) >$@",
)

cc_binary(
    name = "libsmcsock-preload.so",
    data = [":smcsock-go-loader"],
    # gold cannot add to its own linker script, and ld has no --start-lib.
    features = ["-supports_start_end_lib"],
    linkopts = [
        "-fuse-ld=bfd",
        "-Wl,-T,$(location layout.lds)",
        # Two more segments would slow the start of every process.
        "-Wl,-z,noseparate-code",
        "-Wl,--version-script=$(location exports.lds)",
        "-Wl,-Bsymbolic",
        "-Wl,-z,nodelete",
        "-Wl,-z,defs",
        # Each shared library would slow the start of every process.
        "-Wl,--as-needed",
        "-l:libstdc++.a",
    ],
    linkshared = True,
    visibility = ["//visibility:public"],
    deps = [
        "exports.lds",
        "layout.lds",
        ":wrappers",
        "//base:glibc_floor",
        "//base:own_allocator",
        "//base:unwinder",
        "//smc/api",
    ],
)
