#include "fabric/session/private_server.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "common/base/format.h"
#include "common/net/socket.h"
#include "fabric/wire/handshake.h"

namespace farheap::fabric {
namespace {

// A copy above the numbers that the child is given, so that one dup2 cannot clobber the source of another.
Fd OutOfTheWay(const Fd& fd) { return Fd(fcntl(fd.get(), F_DUPFD_CLOEXEC, PrivateServer::kLifelineFd + 1)); }

// Returns an errno value.
int Spawn(const std::string& program, const Fd& listener, const Fd& lifeline, pid_t& pid) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, listener.get(), PrivateServer::kListenerFd);
  posix_spawn_file_actions_adddup2(&files, lifeline.get(), PrivateServer::kLifelineFd);
  posix_spawn_file_actions_addclosefrom_np(&files, PrivateServer::kLifelineFd + 1);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);
  }

  // The server runs with all signals blocked: one sent to the whole job must not end it and lose its pages.
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID);

  // The environment is empty so that no LD_PRELOAD makes the server's own memory far.
  std::array<const char*, 3> arguments{program.c_str(), "--private", nullptr};
  std::array<char*, 1> environment{nullptr};
  const int code = posix_spawn(&pid, program.c_str(), &files, &attributes,
                               const_cast<char**>(arguments.data()), environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return code;
}

}  // namespace

Result<PrivateServer> PrivateServer::Start(std::string program) {
  if (program.empty()) {
    std::error_code error;
    program = std::filesystem::read_symlink("/proc/self/exe", error).replace_filename("memserver");
    if (error)
      return SystemError("cannot find the memserver program", error.value(),
                         "mount /proc, or name a server with --server");
  }
  const auto failure = [&](int code) {
    return SystemError("cannot start a private " + program, code,
                       "install it there, or name a server with --server");
  };
  if (const Status started = wire::StartCryptography(); !started) return started.error();
  // The socket listens before the server runs, so there is no readiness to wait for.
  Url url{.scheme = Scheme::kShm, .path = Format("@farheap-private-{}", wire::RandomIncarnation())};
  const Result<Fd> listener = ListenUnix(url.path);
  if (!listener) return failure(listener.error().code);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return failure(errno);
  const Fd watched(ends[0]);
  Fd lifeline(ends[1]);

  pid_t pid = 0;
  if (const int code = Spawn(program, OutOfTheWay(*listener), OutOfTheWay(watched), pid); code != 0)
    return failure(code);
  // That process forks the server and exits.
  int status = 0;
  while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0)
    return Error{Format("the private {} failed to start; run it with --version to see why", program)};
  return PrivateServer(std::move(url), std::move(lifeline));
}

}  // namespace farheap::fabric
