py_test(
    name = "test_summary_test",
    size = "small",
    srcs = [
        "test_summary.py",
        "test_summary_test.py",
    ],
)
