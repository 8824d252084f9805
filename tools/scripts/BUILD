py_library(
    name = "test_summary",
    srcs = ["test_summary.py"],
    visibility = ["//tests/support:__pkg__"],
)

py_test(
    name = "test_summary_test",
    size = "small",
    srcs = ["test_summary_test.py"],
    deps = [":test_summary"],
)
