#!/usr/bin/env -S PYTHONPATH=. /usr/bin/python3 -B
"""Programs that bring an allocator, a preload or an audit library of their own."""

import os
import re
import shutil
import subprocess
import unittest
from pathlib import Path

from tests.paging.jobs import JobTest
from tests.support.harness import DIST, require_userfaultfd, wait_for_stats

HERE = Path("tests/neighbours")
JEMALLOC, TCMALLOC, MIMALLOC = ALLOCATORS = "libjemalloc.so", "libtcmalloc_minimal.so", "libmimalloc.so"


class Neighbours(JobTest):
    def build(self, source, *flags):
        """Compiled here and not by Bazel, so that a missing library skips one case."""
        output = self.scratch / Path(source).stem
        compiler = "c++" if Path(source).suffix == ".cc" else "cc"
        subprocess.run([compiler, "-O1", "-iquote", "tests/compat", HERE / source, "-o", output, *flags], check=True)
        return str(output)

    def need_library(self, name):
        if self.execute(["true"], env=os.environ | {"LD_PRELOAD": name}).stderr:
            self.skipTest(f"{name} is not installed")

    def need_program(self, name):
        if not shutil.which(name):
            self.skipTest(f"{name} is not installed")

    def run_paged(self, *command, **variables):
        self.stats.unlink(missing_ok=True)
        return self.pages(self.under_farheap(*command), env=os.environ | variables)

    def test_new_and_delete_use_one_heap_in_a_program_that_links_an_allocator(self):
        for library in ALLOCATORS:
            for binding in "lazy", "now":
                with self.subTest(library=library, binding=binding):
                    self.need_library(library)
                    self.run_paged(self.build("operators.cc", f"-Wl,--no-as-needed,-z,{binding}", f"-l:{library}"))

    def test_new_and_delete_use_one_heap_beside_preloaded_allocators(self):
        program = self.build("operators.cc")
        for libraries in [], *([library] for library in ALLOCATORS), ALLOCATORS:
            with self.subTest(libraries=libraries):
                for library in libraries:
                    self.need_library(library)
                self.run_paged(program, LD_PRELOAD=":".join(libraries))

    def test_blocks_cross_between_malloc_and_an_allocators_own_names(self):
        program = self.build("own_names.c")
        for library, prefix in (TCMALLOC, "tc"), (MIMALLOC, "mi"):
            with self.subTest(library=library):
                self.need_library(library)
                self.run_paged(program, prefix, LD_PRELOAD=library)

    def test_sized_free_reaches_the_heap_that_made_the_block(self):
        program = self.build("sized_free.c")
        for library in self.build("strict_allocator.c", "-shared", "-fPIC"), *ALLOCATORS:
            with self.subTest(library=library):
                self.need_library(library)
                self.run_paged(program, LD_PRELOAD=library)

    def test_settings_for_another_jemalloc_are_left_alone(self):
        self.run_paged(self.build("grow.c"), MALLOC_CONF="abort_conf:true,lg_dirty_mult:8")

    def test_a_later_preload_gets_the_calls_that_farheap_replaces(self):
        self.run_paged(self.build("passed_on.c"), LD_PRELOAD=self.build("later_preload.c", "-shared", "-fPIC"))

    def test_faketime_sets_the_clock_of_a_program_that_pages(self):
        self.need_program("faketime")
        script = f'test "$(date +%Y)" = 2001 && exec {self.build("grow.c")}'
        self.run_paged("faketime", "2001-06-01", "sh", "-c", script)

    def test_fakechroot_only_pretends(self):
        self.need_program("fakechroot")
        script = f"""if True:
            import os
            data = os.urandom(32 << 20)
            os.chroot("{self.scratch}")
            pretended = os.environ.get("FAKECHROOT") == "true" and os.path.exists("/proc/self")
            print("ok" if pretended and data.count(b"x") else "a real chroot")"""
        # fakechroot puts itself first, so here it starts farheap.
        job = self.under_farheap("/usr/bin/python3", "-c", script)
        self.pages(["fakechroot", "env", "FAKECHROOT_EXCLUDE_PATH=/proc", *job])

    def test_an_audit_library_needs_no_tunables(self):
        source = self.scratch / "audit.c"
        source.write_text("unsigned la_version(unsigned version) { return version; }")
        self.run_paged(self.build("grow.c"), LD_AUDIT=self.build(source, "-shared", "-fPIC"))

    def test_both_libraries_keep_their_thread_local_storage_small(self):
        for library in "libfarheap.so", "libfarheap_glibc.so":
            headers = subprocess.check_output(["readelf", "-lW", DIST / "lib" / library], text=True)
            self.assertLessEqual(int(re.search(r"TLS +(?:\S+ +){4}(\S+)", headers)[1], 16), 64)

    def test_realloc_does_not_fetch_what_it_moves(self):
        program = self.build("grow.c")
        for library in "", TCMALLOC:  # tcmalloc hooks the mapping functions.
            with self.subTest(library=library):
                self.need_library(library)
                self.assertLess(self.run_paged(program, LD_PRELOAD=library)["pages_fetched"], (8 << 20) // 4096)

    def test_numpy_keeps_its_arrays_in_far_memory(self):
        if self.execute(["/usr/bin/python3", "-c", "import numpy"]).returncode != 0:
            self.skipTest("NumPy is not installed")
        variables = {"LD_LIBRARY_PATH": str(DIST / "lib"), "FARHEAP_LOCAL": "24M", "FARHEAP_STATS": str(self.stats)}
        variables["FARHEAP_ASSUME_NO_PINNING"] = "1"
        result = self.execute(["/usr/bin/python3", "allocator/examples/far_numpy.py"], env=os.environ | variables)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        rows, columns = 16384, 512
        self.assertEqual(result.stdout, f"the sum is {sum(range(rows)) * sum(range(columns))}\n")
        stats = wait_for_stats(self.stats)
        self.assertGreater(min(stats["pages_written"], stats["pages_prefetched"]), (32 << 20) // 4096)
        self.assertLessEqual(stats["peak_local_bytes"], 24 << 20)


if __name__ == "__main__":
    require_userfaultfd()
    unittest.main(verbosity=2)
