load("@bazel_tools//tools/python:toolchain.bzl", "py_runtime_pair")

exports_files(["deps.bzl"])

py_runtime(
    name = "python3",
    interpreter_path = "/usr/bin/python3",
    python_version = "PY3",
    stub_shebang = "#!/usr/bin/python3",
)

py_runtime_pair(
    name = "python_runtimes",
    py3_runtime = ":python3",
)

toolchain(
    name = "python_toolchain",
    toolchain = ":python_runtimes",
    toolchain_type = "@bazel_tools//tools/python:toolchain_type",
)

config_setting(
    name = "libfuzzer",
    define_values = {"fuzzer": "libfuzzer"},
)

cc_library(
    name = "fuzz_main",
    testonly = True,
    srcs = select({
        ":libfuzzer": [],
        "//conditions:default": ["fuzz_main.cc"],
    }),
    linkopts = select({
        ":libfuzzer": ["-fsanitize=fuzzer"],
        "//conditions:default": [],
    }),
    visibility = ["//:__subpackages__"],
)
