"""The rules that most folders need."""

load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")

def folder_library(name, exclude = [], **settings):
    """Every source and header of the folder and those below it, less the tests."""
    cc_library(
        name = name,
        srcs = native.glob(["**/*.cc"], exclude = ["**/*_test.cc", "**/*_fuzzer.cc", "main.cc"] + exclude, allow_empty = True),
        hdrs = native.glob(["**/*.h"], exclude = exclude, allow_empty = True),
        # tools/lint checks which folder may use which.
        visibility = ["//visibility:public"],
        **settings
    )

def unit_test(name, deps, srcs = None, copts = ["-O0"], **settings):
    """A Catch2 test, from NAME.cc unless `srcs` says otherwise."""
    cc_test(
        name = name,
        srcs = srcs or [name + ".cc"],
        copts = copts,
        deps = deps + ["//tests:catch_main"],
        **settings
    )

def c_programs(programs):
    """Self-checking test programs. `programs` maps each name to its source file and its extra gcc flags."""
    for name, (source, flags) in programs.items():
        native.genrule(
            name = name + "_program",
            srcs = [source, "//tests/compat:headers"],
            outs = [name],
            visibility = ["//tests:__subpackages__"],
            cmd = "gcc -O2 -Wall $(WERROR) -pthread -iquote tests/compat %s $(location %s) -o $@" % (" ".join(flags), source),
        )
