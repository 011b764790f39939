workspace(name = "farheap")

load("//tools/bazel:dependencies.bzl", "dependencies")
load("//tools/bazel:offline.bzl", "offline_repositories")

offline_repositories()

dependencies()
