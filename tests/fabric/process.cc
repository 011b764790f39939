#include "tests/fabric/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <catch2/catch.hpp>
#include <csignal>
#include <filesystem>
#include <thread>

#include "common/os/read_file.h"

namespace farheap::fabric::test {
namespace {

constexpr std::string_view kListening = "listening on ";

Url FreshUrl(Scheme scheme) {
  static int count = 0;
  if (scheme == Scheme::kShm) {
    return {.scheme = scheme,
            .path = "/tmp/fabric-" + std::to_string(getpid()) + "-" + std::to_string(++count)};
  }
  return {scheme, scheme == Scheme::kRdma ? std::getenv("FARHEAP_TEST_RDMA_ADDRESS") : "127.0.0.1", 0};
}

std::vector<std::string> MemserverCommand(const Url& listen, const std::vector<std::string>& flags) {
  std::vector<std::string> command{MemserverProgram(), "--listen", listen.ToString(), "--capacity", "16M"};
  command.insert(command.end(), flags.begin(), flags.end());
  if (std::find(flags.begin(), flags.end(), "--key-file") == flags.end()) command.emplace_back("--insecure");
  return command;
}

}  // namespace

std::string MemserverProgram() {
  return access("memserver/memserver", X_OK) == 0 ? "memserver/memserver" : "bazel-bin/memserver/memserver";
}

void WaitUntil(const std::function<bool()>& condition) {
  const Time deadline = Clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (Clock::now() > deadline) FAIL("a condition did not come true");
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

Scratch::Scratch() : path_("/tmp/fabric-XXXXXX") { REQUIRE(mkdtemp(path_.data()) != nullptr); }

Scratch::~Scratch() { std::filesystem::remove_all(path_); }

std::string Scratch::WriteFile(const std::string& name, const std::string& text, mode_t mode) const {
  const Fd file(open(Path(name).c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  REQUIRE(write(file.get(), text.data(), text.size()) == std::ssize(text));
  fchmod(file.get(), mode);
  return Path(name);
}

Process::Process(const std::vector<std::string>& command) : log_(memfd_create("log", MFD_CLOEXEC)) {
  std::vector<char*> arguments;
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&files, log_.get(), fd);
  const int code = posix_spawnp(&pid_, arguments[0], &files, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  INFO(command[0]);
  REQUIRE(code == 0);
}

Process::~Process() {
  if (!Running()) return;
  Signal(SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Process::Signal(int signal) const { kill(pid_, signal); }

void Process::Stop() const {
  Signal(SIGSTOP);
  REQUIRE(waitpid(pid_, nullptr, WUNTRACED) == pid_);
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

uint64_t Process::Figure(const std::string& file, const std::string& key) const {
  return NumberAfter(*ReadFile("/proc/" + std::to_string(pid_) + "/" + file), key).value();
}

Memserver::Memserver(Scheme scheme, const std::vector<std::string>& flags)
    : Memserver(FreshUrl(scheme), flags) {}

Memserver::Memserver(const Url& listen, const std::vector<std::string>& flags)
    : Process(MemserverCommand(listen, flags)) {
  WaitUntil([&] { return !Running() || Output().find(kListening) != std::string::npos; });
  const std::string output = Output();
  if (output.find("RLIMIT_MEMLOCK") != std::string::npos) {
    std::printf("this user may not pin enough memory: raise 'ulimit -l' to 262144\n");
    std::exit(77);
  }
  INFO(output);
  REQUIRE(Running());
  const size_t start = output.find(kListening) + kListening.size();
  url_ = *ParseUrl(output.substr(start, output.find('\n', start) - start));
}

Memserver::~Memserver() {
  if (url_.scheme == Scheme::kShm) unlink(url_.path.c_str());
}

ServerStatus Memserver::Query(const ConnectOptions& options) const {
  ConnectOptions patient = options;
  patient.timeout = std::chrono::minutes(1);
  const Result<ServerStatus> status = QueryStatus(url_, patient);
  if (!status) FAIL(status.error().message);
  return *status;
}

std::vector<Scheme> SchemesUnderTest(std::initializer_list<Scheme> except) {
  std::vector<Scheme> schemes;
  if (std::getenv("FARHEAP_TEST_VM") == nullptr) schemes = {Scheme::kShm, Scheme::kTcp};
  if (std::getenv("FARHEAP_TEST_RDMA_ADDRESS") != nullptr) schemes.push_back(Scheme::kRdma);
  for (const Scheme scheme : except) std::erase(schemes, scheme);
  return schemes;
}

}  // namespace farheap::fabric::test
