exports_files(["packages/build.txt"])

cc_binary(
    name = "smcctl",
    data = ["//preload:libsmcsock-preload.so"],
    linkopts = ["-Wl,--as-needed"],
    visibility = ["//visibility:public"],
    deps = [
        "//tools/cli:main",
        # It comes last, because the archives before it need the C++ library.
        "//tools/cli:static_runtime",
    ],
)
