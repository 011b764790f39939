#include "tests/store/process.h"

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

namespace farheap::testing {

Process::Process(const std::vector<std::string>& command) {
  std::vector<char*> arguments;
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw std::runtime_error("cannot make a pipe");
  output_.Reset(ends[0]);
  const Fd input(ends[1]);
  const Fd nowhere(open("/dev/null", O_WRONLY | O_CLOEXEC));
  pid_ = fork();
  if (pid_ < 0) throw std::runtime_error("cannot fork");
  if (pid_ > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(input.get(), STDOUT_FILENO);
  dup2(nowhere.get(), STDERR_FILENO);
  execvp(arguments[0], arguments.data());
  _exit(127);
}

Process::~Process() {
  Signal(SIGKILL);
  Wait();
}

void Process::Signal(int signal) {
  if (!status_) kill(pid_, signal);
}

std::string Process::ReadLine() {
  std::string line;
  for (char next = 0; read(output_.get(), &next, 1) == 1 && next != '\n';) line += next;
  return line;
}

std::optional<int> Process::Ended() {
  if (int status = 0; !status_ && waitpid(pid_, &status, WNOHANG) == pid_) status_ = status;
  return status_;
}

int Process::Wait() {
  if (int status = 0; !status_ && waitpid(pid_, &status, 0) == pid_) status_ = status;
  return status_.value_or(-1);
}

ScratchDirectory::ScratchDirectory() {
  if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make a directory in /tmp");
}

ScratchDirectory::~ScratchDirectory() { Process({"rm", "-rf", path_}).Wait(); }

std::string ScratchDirectory::Write(const std::string& name, const std::string& text) const {
  std::string path = path_ + "/" + name;
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (write(file.get(), text.data(), text.size()) != std::ssize(text))
    throw std::runtime_error("cannot write " + path);
  return path;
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
