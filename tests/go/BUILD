# Only Debian's release, and only what builds quickly. `tools/dev go` runs the rest.
sh_test(
    name = "go_test",
    srcs = ["run"],
    args = [
        "debian.static.*",
        "debian.cgo.*",
        "--exclude=net",
        "--exclude=http",
        "--exclude=own_libc",
        "--exclude=plugins",
    ],
    data = glob([
        "*.py",
        "src/**",
    ]) + [
        "//preload:libsmcsock-preload.so",
        "//tests/programs:workloads",
        "//tests/support",
        "//tools:smcctl",
    ],
)
