#include "common/os/proc_files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "tests/catch.h"

namespace farheap {
namespace {

TEST_CASE("a field is found by its whole key") {
  const ProcFields fields(
      "Name:\tVmPin: 9\nSeccomp_filters:\t3\nSeccomp:\t2\nNSpid:\t71\t1\nVmPin:\t  8 kB\nitems 5");
  CHECK(fields.Text("Name") == "VmPin: 9");
  CHECK(fields.Number("Seccomp") == 2);
  CHECK(fields.Numbers("NSpid") == std::vector<uint64_t>{71, 1});
  CHECK(fields.Bytes("VmPin") == 8192);
  CHECK(fields.Number("items") == 5);
  CHECK(!fields.Number("Vm"));
}

TEST_CASE("a waiting thread shows its name, its call and the call's arguments") {
  int ends[2];
  REQUIRE(pipe(ends) == 0);
  const Fd from(ends[0]);
  Fd to(ends[1]);
  std::atomic<pid_t> tid = 0;
  char bytes[7];
  std::thread reader([&] {
    prctl(PR_SET_NAME, "a) R (b");
    tid = gettid();
    std::ignore = read(from.get(), bytes, sizeof bytes);
  });
  SystemCallState call;
  while (call.number != SYS_read) call = SystemCallState::Read(getpid(), tid);
  CHECK(call.known);
  CHECK(call.arguments[0] == static_cast<uint64_t>(from.get()));
  CHECK(call.arguments[2] == sizeof bytes);
  CHECK(std::ranges::count(ListThreads(getpid()), tid.load()) == 1);
  const ProcessStat stat = ProcessStat::Read(getpid(), tid).value_or(ProcessStat());
  CHECK(stat.name == "a) R (b");
  CHECK(stat.parent == getppid());
  to.Reset(-1);
  reader.join();
}

TEST_CASE("descriptors are listed with what they name") {
  const Fd null(open("/dev/null", O_RDONLY));
  CHECK(std::ranges::any_of(
      ProcDirectory::Self().Descriptors().value_or({}),
      [&](const OpenDescriptor& open) { return open.number == null.get() && open.target == "/dev/null"; }));
}

TEST_CASE("of a process that does not exist nothing is known") {
  constexpr pid_t kNobody = INT32_MAX;
  CHECK(!ProcessStat::Read(kNobody));
  CHECK(!SystemCallState::Read(kNobody, kNobody).known);
  CHECK(ProcessSize::Read(kNobody) == ProcessSize());
  CHECK(!ProcDirectory::Of(kNobody).Descriptors());
  CHECK(ProcDirectory::Of(kNobody).Status().empty());
}

TEST_CASE("Mounts are read with their type, whatever optional fields they have") {
  const Fd file(memfd_create("mountinfo", 0));
  const std::string_view text =
      "21 1 254:0 / / rw shared:1 master:2 - ext4 /dev/vda rw\n"
      "35 21 0:52 / /home/a\\040b rw - nfs4 host:/home rw\n";
  REQUIRE(write(file.get(), text.data(), text.size()) == std::ssize(text));
  const std::vector<Mount> mounts = ReadMounts(file);
  REQUIRE(mounts.size() == 2);
  CHECK((mounts[0].id == 21 && mounts[0].on_block_device && mounts[0].type == "ext4"));
  CHECK((mounts[1].point == "/home/a\\040b" && !mounts[1].on_block_device && mounts[1].type == "nfs4"));
  CHECK(ReadMounts(Fd()).empty());
}

TEST_CASE("A namespace is named by its inode") {
  struct stat status{};
  REQUIRE(stat("/proc/self/ns/mnt", &status) == 0);
  CHECK(ProcDirectory::Self().Namespace("mnt") == status.st_ino);
  CHECK(ProcDirectory::Of(0).Namespace("mnt") == 0);
}

}  // namespace
}  // namespace farheap
