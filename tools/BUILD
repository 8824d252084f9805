cc_binary(
    name = "smcctl",
    data = ["//preload:libsmcsock-preload.so"],
    # Each Abseil library that is loaded adds to the start of `smcctl run`.
    linkopts = ["-Wl,--as-needed"],
    visibility = ["//visibility:public"],
    deps = ["//tools/cli:main"],
)
