py_library(
    name = "support",
    srcs = [
        "artifacts.py",
        "conda.py",
        "netns.py",
        "processes.py",
        "runner.py",
        "summary.py",
    ],
    visibility = [
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
)

py_test(
    name = "support_test",
    size = "small",
    srcs = ["support_test.py"],
    deps = [":support"],
)

py_test(
    name = "runner_test",
    size = "small",
    srcs = ["runner_test.py"],
    deps = [
        ":support",
        "//tools/scripts:test_summary",
    ],
)
