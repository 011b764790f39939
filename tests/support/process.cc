#include "tests/support/process.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>
#include <fstream>
#include <stdexcept>
#include <thread>

#include "common/base/clock.h"
#include "common/os/read_file.h"

namespace farheap::testing {

void WaitUntil(const std::function<bool()>& condition) {
  const Time deadline = Clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (Clock::now() > deadline) throw std::runtime_error("a condition did not come true");
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

Process::Process(const std::vector<std::string>& command) : log_(memfd_create("log", MFD_CLOEXEC)) {
  std::vector<char*> arguments;
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  pid_ = fork();
  if (pid_ < 0) throw std::runtime_error("cannot fork");
  if (pid_ > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) dup2(log_.get(), fd);
  execvp(arguments[0], arguments.data());
  _exit(127);
}

Process::~Process() {
  if (!Running()) return;
  Signal(SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Process::Signal(int signal) const {
  if (status_ < 0) kill(pid_, signal);
}

void Process::Stop() const {
  Signal(SIGSTOP);
  if (waitpid(pid_, nullptr, WUNTRACED) != pid_) throw std::runtime_error("cannot stop a process");
}

bool Process::Running() {
  int status = 0;
  if (status_ < 0 && waitpid(pid_, &status, WNOHANG) == pid_) {
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return status_ < 0;
}

int Process::Wait() {
  WaitUntil([&] { return !Running(); });
  return status_;
}

std::string Process::Output() const { return *ReadFile("/proc/self/fd/" + std::to_string(log_.get())); }

bool Process::WaitForOutput(const std::string& text) {
  const auto found = [&] { return Output().find(text) != std::string::npos; };
  WaitUntil([&] { return !Running() || found(); });
  return found();
}

uint64_t Process::Figure(const std::string& file, const std::string& key) const {
  return NumberAfter(*ReadFile("/proc/" + std::to_string(pid_) + "/" + file), key).value();
}

CapturedLog::CapturedLog()
    : original_(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)), file_(memfd_create("log", MFD_CLOEXEC)) {
  dup2(file_.get(), STDERR_FILENO);
}

CapturedLog::~CapturedLog() {
  dup2(original_.get(), STDERR_FILENO);
  for (const std::string& line : Lines()) std::fprintf(stderr, "%s\n", line.c_str());
}

std::vector<std::string> CapturedLog::Lines() const {
  std::ifstream file("/proc/self/fd/" + std::to_string(file_.get()));
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

bool EnterPrivateMounts(const std::string& test) {
  if (unshare(CLONE_NEWNS) == 0 && mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0)
    return true;
  std::printf("SKIP %s: this user may not make a mount namespace\n", test.c_str());
  return false;
}

}  // namespace farheap::testing
