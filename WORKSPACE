workspace(name = "farheap")

load("//:offline.bzl", "offline_repositories")

offline_repositories()
