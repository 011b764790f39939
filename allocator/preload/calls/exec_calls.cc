// libc's functions that start a program. A sandbox may have hidden the preload's file by then, and the new
// program's loader would print an error for it. So it is left out of LD_PRELOAD, and the pager finds the
// process as it finds a static one.

#include <alloca.h>
#include <spawn.h>
#include <unistd.h>

#include <cstdarg>

#include "allocator/preload/loader/next.h"
#include "allocator/runtime/process.h"
#include "allocator/runtime/sandbox.h"
#include "pager/protocol/launch.h"

namespace farheap {
namespace {

using Words = char* const*;
using Spawn = int(pid_t*, const char*, const posix_spawn_file_actions_t*, const posix_spawnattr_t*, Words,
                  Words);

constexpr std::string_view kVariable = "LD_PRELOAD=";

constinit Next<int(const char*, Words)> next_execv("execv"), next_execvp("execvp");
constinit Next<int(const char*, Words, Words)> next_execve("execve"), next_execvpe("execvpe");
constinit Next<int(int, Words, Words)> next_fexecve("fexecve");
constinit Next<int(int, const char*, Words, Words, int)> next_execveat("execveat");
constinit Next<Spawn> next_spawn("posix_spawn"), next_spawnp("posix_spawnp");

// Other errors may come from a seccomp filter, and say nothing of the file.
bool IsHidden(const char* path) {
  const long error = MayCall(ExtraCall::kAccess) ? RawSyscall(SYS_access, path, R_OK) : 0;
  return error == -ENOENT || error == -ENOTDIR || error == -EACCES;
}

// Takes the preload out of the variable, unless that names another copy which can be read.
bool RemovePreload(char* variable) {
  const std::string_view text = variable;
  const size_t name = text.find(kPreloadName);
  if (name == std::string_view::npos) return false;
  const size_t separator = text.find_last_of(": ", name);
  char* const begin = variable + (separator == std::string_view::npos ? kVariable.size() : separator + 1);
  char* const end = variable + name + kPreloadName.size();
  if (*end != '\0' && *end != ':' && *end != ' ') return false;
  const char after = std::exchange(*end, '\0');
  const bool hidden = begin == variable + name || IsHidden(begin);
  *end = after;
  if (hidden) std::copy(after == '\0' ? end : end + 1, variable + text.size() + 1, begin);
  return hidden;
}

// Calls `start` with the environment, or with a corrected copy. A child of vfork may be the caller, so this
// allocates only on the stack.
template <typename Start>
auto WithEnvironment(Words environment, Start start) {
  size_t count = 0;
  size_t found = SIZE_MAX;
  for (; environment != nullptr && environment[count] != nullptr; ++count) {
    if (std::string_view(environment[count]).starts_with(kVariable)) found = count;
  }
  const char* own_file = this_process.job().library();
  if (found == SIZE_MAX ||
      std::string_view(environment[found]).find(kPreloadName) == std::string_view::npos ||
      *own_file == '\0' || !IsHidden(own_file))
    return start(environment);
  const size_t size = std::string_view(environment[found]).size() + 1;
  auto* variable = static_cast<char*>(alloca(size));
  std::copy_n(environment[found], size, variable);
  if (!RemovePreload(variable)) return start(environment);
  auto* copy = static_cast<char**>(alloca((count + 1) * sizeof(char*)));
  std::copy_n(environment, count + 1, copy);
  copy[found] = variable;
  return start(copy);
}

// Calls `start` with the arguments up to a null one. `rest` is then behind that.
template <typename Start>
int WithArguments(const char* first, va_list rest, Start start) {
  va_list counted;
  va_copy(counted, rest);
  size_t count = 1;
  for (const char* word = first; word != nullptr; word = va_arg(counted, const char*)) ++count;
  va_end(counted);
  auto* words = static_cast<char**>(alloca(count * sizeof(char*)));
  for (size_t i = 0; i < count; ++i) words[i] = i == 0 ? const_cast<char*>(first) : va_arg(rest, char*);
  return start(words);
}

}  // namespace

extern "C" {

int execve(const char* path, Words arguments, Words environment) noexcept {
  return WithEnvironment(environment, [&](Words own) { return next_execve.get()(path, arguments, own); });
}

int execvpe(const char* name, Words arguments, Words environment) noexcept {
  return WithEnvironment(environment, [&](Words own) { return next_execvpe.get()(name, arguments, own); });
}

int fexecve(int file, Words arguments, Words environment) noexcept {
  return WithEnvironment(environment, [&](Words own) { return next_fexecve.get()(file, arguments, own); });
}

int execveat(int directory, const char* path, Words arguments, Words environment, int flags) noexcept {
  return WithEnvironment(
      environment, [&](Words own) { return next_execveat.get()(directory, path, arguments, own, flags); });
}

int execv(const char* path, Words arguments) noexcept {
  const Words given = environ;
  return WithEnvironment(given, [&](Words own) {
    return own == given ? next_execv.get()(path, arguments) : next_execve.get()(path, arguments, own);
  });
}

int execvp(const char* name, Words arguments) noexcept {
  const Words given = environ;
  return WithEnvironment(given, [&](Words own) {
    return own == given ? next_execvp.get()(name, arguments) : next_execvpe.get()(name, arguments, own);
  });
}

int execl(const char* path, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = WithArguments(first, rest, [&](Words arguments) { return execv(path, arguments); });
  va_end(rest);
  return result;
}

int execlp(const char* name, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = WithArguments(first, rest, [&](Words arguments) { return execvp(name, arguments); });
  va_end(rest);
  return result;
}

int execle(const char* path, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = WithArguments(
      first, rest, [&](Words arguments) { return execve(path, arguments, va_arg(rest, Words)); });
  va_end(rest);
  return result;
}

int posix_spawn(pid_t* child, const char* path, const posix_spawn_file_actions_t* actions,
                const posix_spawnattr_t* attributes, Words arguments, Words environment) {
  return WithEnvironment(environment, [&](Words own) {
    return next_spawn.get()(child, path, actions, attributes, arguments, own);
  });
}

int posix_spawnp(pid_t* child, const char* name, const posix_spawn_file_actions_t* actions,
                 const posix_spawnattr_t* attributes, Words arguments, Words environment) {
  return WithEnvironment(environment, [&](Words own) {
    return next_spawnp.get()(child, name, actions, attributes, arguments, own);
  });
}
}

}  // namespace farheap
