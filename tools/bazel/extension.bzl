"""The dependencies, for MODULE.bazel."""

load(":dependencies.bzl", "dependencies")

libraries = module_extension(lambda _: dependencies())
