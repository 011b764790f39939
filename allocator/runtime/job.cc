#include "allocator/runtime/job.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "allocator/agent/log_line.h"
#include "allocator/runtime/sandbox.h"
#include "common/arch/raw_syscall.h"
#include "common/base/page.h"

namespace farheap {
namespace {

constexpr size_t kMaxVariables = 64;

int HexDigit(char c) { return c <= '9' ? c - '0' : c - 'a' + 10; }

// The --log flag among a job's packed flags, or else the variable.
TextBuffer<PATH_MAX> LogPath(std::string_view job) {
  constexpr std::string_view kFlag = ",--log=";
  TextBuffer<PATH_MAX> path;
  const char* variable = job.empty() ? secure_getenv("FARHEAP_LOG") : nullptr;
  if (variable != nullptr) return path.Add(variable);
  const size_t flag = job.rfind(kFlag);
  if (flag == std::string_view::npos) return path;
  for (size_t i = flag + kFlag.size(); i < job.size() && job[i] != ','; ++i) {
    if (job[i] == '%' && i + 2 < job.size()) {
      path.Add(static_cast<char>(HexDigit(job[i + 1]) * 16 + HexDigit(job[i + 2])));
      i += 2;
    } else {
      path.Add(job[i]);
    }
  }
  return path;
}

}  // namespace

void JobSetup::Locate() {
  Dl_info library{};
  if (dladdr(this, &library) == 0 || library.dli_fname == nullptr) return;
  library_.Clear().Add(library.dli_fname);
}

bool JobSetup::Inherit() {
  const char* value = secure_getenv(kJobVariable);
  return value != nullptr && Adopt(value);
}

bool JobSetup::Adopt(std::string_view value) {
  const std::optional<JobCredentials> credentials = JobCredentials::Parse(value);
  if (!credentials) return false;
  credentials_ = *credentials;
  facts_ = JobFacts::Parse(value);
  variable_.Clear().Add(kJobVariable).Add('=').Add(value);
  const char* preloads = secure_getenv("LD_PRELOAD");
  under_valgrind_ =
      preloads != nullptr && std::string_view(preloads).find("/vgpreload_core-") != std::string_view::npos;
  Mark();
  return known_ = true;
}

// The loader has just made the same calls, so no seccomp filter kills for them.
void JobSetup::Mark() const {
  const long file = RawSyscall(SYS_openat, AT_FDCWD, library_.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  RawSyscall(SYS_mmap, 0, kPageSize, PROT_NONE, MAP_PRIVATE, file, credentials_.MarkOffset());
  RawSyscall(SYS_close, file);
}

void JobSetup::PassOnCoreLimit(rlim_t limit) {
  if (std::exchange(facts_.core_limit.known, limit) != limit) PassOnFacts();
}

void JobSetup::PassOnDeadlyFilter() {
  if (!std::exchange(facts_.filter_kills, true)) PassOnFacts();
}

void JobSetup::PassOnFacts() {
  char* value = secure_getenv(kJobVariable);
  if (value != nullptr && std::string_view(value).starts_with(credentials_.Text().view()) &&
      JobFacts::Parse(value).pager != 0)
    std::ranges::copy(facts_.Text().view(), value + JobCredentials::kTextSize);
}

bool JobSetup::TurnsOff(std::string_view name) const {
  TextBuffer<64> word;
  const size_t last = variable_.view().rfind(word.Add(",--").Add(name).Add('=').view());
  return last != std::string_view::npos && variable_.view()[last + word.view().size()] == 'f';
}

bool JobSetup::Found(std::span<const char* const> flags, Reason& reason) {
  char* variables[kMaxVariables + 1] = {};
  size_t count = 0;
  for (char** entry = environ; entry != nullptr && *entry != nullptr && getauxval(AT_SECURE) == 0; ++entry) {
    const std::string_view text = *entry;
    if (text.starts_with("FARHEAP_") && !text.starts_with("FARHEAP_JOB=") && count < kMaxVariables) {
      variables[count++] = *entry;
    }
  }
  return Launch(flags, variables, reason) && Adopt(report_.view());
}

bool JobSetup::Revive(Reason& reason) {
  char* const variables[] = {const_cast<char*>(variable()), nullptr};
  return Launch({}, variables, reason);
}

bool JobSetup::Launch(std::span<const char* const> flags, char* const* environment, Reason& reason) {
  TextBuffer<PATH_MAX> program;
  // The second is for Debian's directory inside lib, and the first again makes the best error.
  for (const char* relative : {"../", "../../", "../"}) {
    program.Clear().Add({library_.c_str(), library_.view().rfind('/') + 1}).Add(relative).Add(kPagerProgram);
    if (RawSyscall(SYS_access, program.c_str(), X_OK) == 0) break;
  }
  if (LaunchPager(program.c_str(), RawSyscall(SYS_getpid), flags, environment, report_)) return true;
  reason.Clear().Add(report_.view());
  return false;
}

void JobSetup::Say(std::string_view message) const {
  if (!MayCall(ExtraCall::kWrite)) return;
  if (!MayCall(ExtraCall::kOpenLog)) return WriteLogLine(STDERR_FILENO, message, false);
  const long log = RawSyscall(SYS_openat, AT_FDCWD, LogPath(variable_.view()).c_str(),
                              O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0666);
  WriteLogLine(log >= 0 ? static_cast<int>(log) : STDERR_FILENO, message);
  if (log >= 0) RawSyscall(SYS_close, log);
}

}  // namespace farheap
