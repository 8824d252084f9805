load("//tests/scenarios:defs.bzl", "suite_test")

SETTINGS = {
    "default": {},
    "eager": {"SMCSOCK_UPGRADE": "eager"},
    "unmapped": {"SMCSOCK_MAP_RINGS": "off"},
    "unmapped_eager": {
        "SMCSOCK_MAP_RINGS": "off",
        "SMCSOCK_UPGRADE": "eager",
    },
}

[suite_test(
    name = setting + "_test",
    args = ["--seed=1"],
    env = env,
) for setting, env in SETTINGS.items()]
