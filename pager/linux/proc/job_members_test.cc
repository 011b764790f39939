#include "pager/linux/proc/job_members.h"

#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "common/text/text.h"
#include "tests/catch.h"

namespace farheap {
namespace {

const JobCredentials kJob{static_cast<uint64_t>(getpid()), 1, 2, 3};

// A shell that has only the job's variable to show. Its script gets itself as $0.
class Grandchild {
 public:
  explicit Grandchild(const char* script) {
    std::string variable = Format("{}={}", kJobVariable, kJob.Text().view());
    const std::array<char*, 2> environment{variable.data(), nullptr};
    child_ = fork();
    REQUIRE(child_ >= 0);
    if (child_ != 0) return;
    const bool grandchild = fork() == 0;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    personality(ADDR_NO_RANDOMIZE);  // So the process looks the same after each exec.
    if (grandchild) execle("/bin/sh", "sh", "-c", script, script, nullptr, environment.data());
    wait(nullptr);
    _exit(1);
  }
  Grandchild(const Grandchild&) = delete;
  Grandchild& operator=(const Grandchild&) = delete;
  ~Grandchild() {
    kill(child_, SIGKILL);
    waitpid(child_, nullptr, 0);
  }

 private:
  pid_t child_;
};

JobMembers NewSearch() { return {kJob, ProcessStat::Read(getpid()).value_or(ProcessStat{}).started_at}; }

bool Soon(const std::function<bool()>& condition) {
  for (int tries = 0; tries < 20'000; ++tries, usleep(1000))
    if (condition()) return true;
  return false;
}

TEST_CASE("A process of the job is not taken for a stranger because it is in exec") {
  const Grandchild loop(R"(exec /bin/sh -c "$0" "$0")");
  REQUIRE(Soon([] { return !NewSearch().Find(true, [] {}).empty(); }));

  SECTION("by the search that decides whether the job is over") {
    for (int round = 0; round < 300; ++round) REQUIRE(NewSearch().Find(true, [] {}).size() == 1);
  }
  SECTION("by the scans that look at each process only once") {
    for (int round = 0; round < 300; ++round) {
      JobMembers members = NewSearch();
      REQUIRE(Soon([&] { return !members.Find(false, [] {}).empty(); }));
    }
  }
}

TEST_CASE("A process of the job is found after its first thread has exited") {
  const Grandchild python(R"sh(exec /usr/bin/python3 -c "import ctypes, signal, threading
threading.Thread(target=signal.pause).start()
ctypes.CDLL(None).pthread_exit(0)")sh");
  CHECK(Soon([] {
    const std::vector<ProcessStat> found = NewSearch().Find(true, [] {});
    return found.size() == 1 && found[0].state == 'Z';
  }));
}

}  // namespace
}  // namespace farheap
