"""A library of this system, found by pkg-config.

@NAME//:headers has only its headers, and @NAME//:linked links it too. With @NAME//:on_demand, a program loads
the library at the first call of one of its functions; see common/os/on_demand.h.
"""

_BUILD = """
load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

cc_library(name = "headers", hdrs = glob(["include*/**"], allow_empty = True), includes = {includes})

cc_library(name = "linked", linkopts = {linkopts}, deps = [":headers"])

cc_library(
    name = "on_demand",
    srcs = ["stubs.S"],
    defines = {defines},
    deps = [":headers", "@farheap//common/arch:on_demand_stubs", "@farheap//common/os"],
)
"""

def _run(ctx, *command):
    result = ctx.execute(list(command), environment = {"LC_ALL": "C"})
    if result.return_code != 0:
        fail("cannot use %s: %s; install its development files" % (ctx.attr.module, result.stderr.strip()))
    return result

def _ask(ctx, option):
    return [word for word in _run(ctx, "pkg-config", option, ctx.attr.module).stdout.strip().split(" ") if word]

def _link_includes(ctx):
    """Bazel takes no absolute path for a directory of headers, unless the compiler searches it anyway."""
    searched = [line.strip() for line in _run(ctx, "g++", "-E", "-v", "-xc++", "/dev/null").stderr.splitlines() if line.startswith(" /")]
    links = []
    for directory in _ask(ctx, "--variable=includedir") + [flag[2:] for flag in _ask(ctx, "--cflags-only-I")]:
        path = str(ctx.path(directory).realpath) if ctx.path(directory).exists else None
        if path and not [known for known in searched if (path + "/").startswith(known + "/")]:
            links.append("include%d" % len(links))
            ctx.symlink(path, links[-1])
    return links

def _write_stubs(ctx, linkopts):
    """Returns the name by which the loader knows the library, or None if it is no shared library."""
    names = ["lib%s.so" % flag[2:] for flag in linkopts if flag.startswith("-l")][:1]
    directories = [flag[2:] for flag in linkopts if flag.startswith("-L")]
    paths = ["%s/%s" % (directory, name) for directory in directories for name in names]
    paths += [_run(ctx, "gcc", "-print-file-name=" + name).stdout.strip() for name in names]
    found = [path for path in paths if ctx.path(path).exists]
    lines = ['#include "common/arch/on_demand_stubs.inc"']
    soname = None
    if found:
        soname = _run(ctx, "readelf", "--dynamic", found[0]).stdout.partition("soname: [")[2].partition("]")[0]
        for line in _run(ctx, "nm", "--dynamic", "--defined-only", found[0]).stdout.splitlines():
            _, kind, symbol = line.split(" ")
            name, _, version = symbol.partition("@@")
            if kind in "TWi" and "@" not in name and name not in ["_init", "_fini"]:
                lines.append("on_demand %s, %s, %s" % (soname, name, version))
    ctx.file("stubs.S", "\n".join(lines) + "\n")
    return soname

def _system_library(ctx):
    linkopts = _ask(ctx, "--libs")
    soname = _write_stubs(ctx, linkopts)
    ctx.file("BUILD", _BUILD.format(
        includes = _link_includes(ctx),
        linkopts = linkopts,
        defines = ["FARHEAP_%s='\"%s\"'" % (ctx.attr.module.upper(), soname)],
    ))

system_library = repository_rule(
    _system_library,
    attrs = {"module": attr.string()},
    environ = ["PKG_CONFIG_PATH"],
    local = True,
)
