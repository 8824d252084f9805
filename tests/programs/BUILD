py_library(
    name = "workloads",
    srcs = glob(
        ["*.py"],
        exclude = ["*_test.py"],
    ),
    data = ["check_body.lua"],
    deps = ["//tests/support"],
)
