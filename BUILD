exports_files([
    "CHANGELOG.md",
    "README.md",
])
