#include "common/os/memory_limit.h"

#include "common/os/worker_threads.h"
#include "tests/catch.h"
#include "tests/support/scratch_directory.h"

namespace farheap {
namespace {

std::string Mib(uint64_t count) { return std::to_string(count * kMiB) + "\n"; }

// 8 GiB of RAM, of which 6 are available, and a process in /pod/app with no limits yet.
struct Machine : testing::ScratchDirectory {
  Machine() {
    Write("/proc/meminfo", "MemTotal:        8388608 kB\nMemFree: 1 kB\nMemAvailable:    6291456 kB\n");
    Write("/proc/self/cgroup", "0::/pod/app\n");
    Write("/proc/self/mountinfo", "30 25 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw\n");
    Write(app + "memory.max", "max\n");
  }
  uint64_t LimitMib() const { return MemoryLimit(path()).Bytes() / kMiB; }
  uint64_t AutoMib(uint64_t local_mib) const {
    return MemoryLimit(path()).AutoBudget(local_mib * kMiB) / kMiB;
  }

  const std::string pod = "/sys/fs/cgroup/pod/";
  const std::string app = pod + "app/";
};

TEST_CASE("A budget is a size of at least 4M, a percentage or auto") {
  CHECK(ParseBudget("4M")->bytes == 4 * kMiB);
  CHECK(ParseBudget(" 12.5 % ")->share == 0.125);
  CHECK(ParseBudget("AUTO")->kind == BudgetSetting::Kind::kAuto);
  for (const char* text : {"4194303", "0", "0%", "101%", "-5%", "nan%", "%", "12,5%", "automatic"}) {
    CAPTURE(text);
    CHECK_FALSE(ParseBudget(text));
  }
}

TEST_CASE_METHOD(Machine, "The limit is the least of RAM, the group's limits and its ancestors'") {
  CHECK(LimitMib() == 8192);
  Write(app + "memory.max", Mib(16384));
  CHECK(LimitMib() == 8192);
  Write(pod + "memory.max", Mib(1024));
  CHECK(LimitMib() == 1024);
  Write(app + "memory.high", Mib(512));
  CHECK(LimitMib() == 512);
}

TEST_CASE_METHOD(Machine, "A quota of one core allows one worker") {
  Write(app + "cpu.max", "max 100000\n");
  Write(pod + "cpu.max", "250000 100000\n");
  CHECK(MemoryCgroup::OfProcess(path())[0].Cores() == std::nullopt);
  CHECK(MemoryCgroup::OfProcess(path())[1].Cores() == 3);
  Write(pod + "cpu.max", "50000 100000\n");
  CHECK(WorkerThreads::CountForThisHost(path()) == 1);
}

TEST_CASE_METHOD(Machine, "A container finds its limit at the top of what it sees") {
  Write("/proc/self/cgroup", "0::/\n");
  Write("/sys/fs/cgroup/memory.max", Mib(300));
  CHECK(LimitMib() == 300);
}

TEST_CASE_METHOD(Machine, "Version 1 is read where it has the memory controller") {
  Write("/proc/self/cgroup", "5:cpu,memory:/docker/c1\n0::/pod/app\n");
  Write("/proc/self/mountinfo",
        "30 25 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n"
        "31 25 0:27 /docker/c1 /my\\040groups rw - cgroup cgroup rw,cpu,memory\n");
  Write("/my groups/memory.limit_in_bytes", "9223372036854771712\n");
  CHECK(LimitMib() == 8192);
  Write("/my groups/memory.usage_in_bytes", Mib(300));
  Write("/my groups/memory.stat",
        "hierarchical_memory_limit " + Mib(800) + "total_inactive_file " + Mib(200));
  CHECK(LimitMib() == 800);
  CHECK(AutoMib(0) == 800 - 100 - 100);
}

TEST_CASE_METHOD(Machine, "A percentage is a share of the limit, and must come to 4M") {
  Write(app + "memory.max", Mib(200));
  CHECK(*MemoryLimit(path()).Resolve(*ParseBudget("50%")) == 100 * kMiB);
  CHECK_FALSE(MemoryLimit(path()).Resolve(*ParseBudget("1%")));
}

TEST_CASE_METHOD(Machine, "An automatic budget is the limit less a margin and what others cannot give up") {
  Write(app + "memory.max", Mib(800));
  Write(app + "memory.current", Mib(50));
  CHECK(AutoMib(0) == 650);

  SECTION("the job's own pages and the page cache do not count") {
    Write(app + "memory.current", Mib(50 + 400 + 300));
    Write(app + "memory.stat", "inactive_file " + Mib(100) + "active_file " + Mib(200));
    CHECK(AutoMib(400) == 650);
  }
  SECTION("a neighbour under the same ancestor does") {
    Write(pod + "memory.max", Mib(1600));
    Write(pod + "memory.current", Mib(1200));
    CHECK(AutoMib(0) == 200);
  }
  SECTION("a limit that is lowered is followed") {
    const MemoryLimit limit(path());
    Write(app + "memory.max", Mib(400));
    CHECK(limit.AutoBudget(0) == 300 * kMiB);
  }
  SECTION("pressure takes its share, up to half") {
    Write(app + "memory.pressure", "some avg10=20.00 avg60=0.00 avg300=0.00 total=1\n");
    CHECK(AutoMib(0) == 520);
    Write(app + "memory.pressure", "some avg10=99.00 avg60=0.00 avg300=0.00 total=1\n");
    CHECK(AutoMib(0) == 325);
  }
  SECTION("a full group leaves the smallest budget") {
    Write(app + "memory.current", Mib(800));
    CHECK(AutoMib(0) == 4);
  }
}

TEST_CASE_METHOD(Machine, "Without a limit an automatic budget follows what the host has available") {
  CHECK(AutoMib(0) == 5120);
  Write("/proc/meminfo", "MemTotal: 8388608 kB\nMemAvailable: 524288 kB\n");
  CHECK(AutoMib(0) == 256);
}

}  // namespace
}  // namespace farheap
