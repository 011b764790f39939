#include "pager/linux/proc/job_members.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "common/text/text.h"
#include "tests/catch.h"

namespace farheap {
namespace {

// A grandchild that has only the job's variable to show, and that spends much of its time in exec.
class ExecLoop {
 public:
  explicit ExecLoop(const JobCredentials& job) {
    std::string variable = Format("{}={}", kJobVariable, job.Text().view());
    const std::array<char*, 2> environment{variable.data(), nullptr};
    const char* const script = R"(exec /bin/sh -c "$0" "$0")";
    child_ = fork();
    REQUIRE(child_ >= 0);
    if (child_ != 0) return;
    const bool grandchild = fork() == 0;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (grandchild) execle("/bin/sh", "sh", "-c", script, script, nullptr, environment.data());
    wait(nullptr);
    _exit(1);
  }
  ExecLoop(const ExecLoop&) = delete;
  ExecLoop& operator=(const ExecLoop&) = delete;
  ~ExecLoop() {
    kill(child_, SIGKILL);
    waitpid(child_, nullptr, 0);
  }

 private:
  pid_t child_;
};

bool FindsSoon(JobMembers members, bool thorough) {
  for (int tries = 0; tries < 5000; ++tries, usleep(1000))
    if (!members.Find(thorough, [] {}).empty()) return true;
  return false;
}

TEST_CASE("A process of the job is not taken for a stranger because it is in exec") {
  const JobCredentials job{static_cast<uint64_t>(getpid()), 1, 2, 3};
  const JobMembers members(job, ProcessStat::Read(getpid()).value_or(ProcessStat{}).started_at);
  const ExecLoop loop(job);
  REQUIRE(FindsSoon(members, true));

  SECTION("by the search that decides whether the job is over") {
    for (int round = 0; round < 300; ++round) REQUIRE(JobMembers(members).Find(true, [] {}).size() == 1);
  }
  SECTION("by the scans that look at each process only once") {
    for (int round = 0; round < 300; ++round) REQUIRE(FindsSoon(members, false));
  }
}

}  // namespace
}  // namespace farheap
