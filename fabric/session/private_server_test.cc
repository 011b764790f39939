#include "fabric/session/private_server.h"

#include <sys/wait.h>

#include <csignal>

#include "common/os/read_file.h"
#include "tests/fabric/suite.h"

namespace farheap::fabric::test {
namespace {

// The socket's credentials are its creator's, so the server is found by the socket that it holds.
std::string ProcessDirectoryOf(const Url& url) {
  const std::string table = *ReadFile("/proc/net/unix", 64 * kMiB);
  const size_t end = table.find(" " + url.path);
  const size_t start = table.rfind(' ', end - 1) + 1;
  const std::string socket = "socket:[" + table.substr(start, end - start) + "]";
  for (const std::string& pid : ListDirectory("/proc").value_or({})) {
    std::array<char, 64> target{};
    const std::string link = "/proc/" + pid + "/fd/" + std::to_string(PrivateServer::kListenerFd);
    if (readlink(link.c_str(), target.data(), target.size() - 1) > 0 && socket == target.data())
      return "/proc/" + pid;
  }
  FAIL("nobody holds " << socket);
  return "";
}

bool Answers(const Url& url) { return static_cast<bool>(QueryStatus(url, Patient())); }

TEST_CASE("a private server pins nothing, is no child, and outlives the signals that end a job") {
  const Result<PrivateServer> server = PrivateServer::Start(MemserverProgram());
  REQUIRE(server);
  CHECK(waitpid(-1, nullptr, WNOHANG) == -1);
  const std::string process = ProcessDirectoryOf(server->url());
  Driver client(server->url());
  const SlabId slab = client.Grant();
  client.WritePage({slab, 0}, 1);
  CHECK(NumberAfter(*ReadFile(process + "/status"), "VmLck:") == 0);

  for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGQUIT})
    REQUIRE(kill(std::stoi(process.substr(6)), signal) == 0);
  CHECK(client.TryGrant());
  CHECK(IsPainted(client.Read({slab, 0}), 1));
}

TEST_CASE("a private server ends when its last owner is killed") {
  std::optional<Result<PrivateServer>> server = PrivateServer::Start(MemserverProgram());
  REQUIRE(*server);
  const Url url = (*server)->url();
  const pid_t owner = fork();
  if (owner == 0) _exit(pause());
  server.reset();
  CHECK(Answers(url));
  kill(owner, SIGKILL);
  waitpid(owner, nullptr, 0);
  WaitUntil([&] { return !Answers(url); });
}

TEST_CASE("a private server admits no other user") {
  if (geteuid() != 0)
    return static_cast<void>(std::puts("SKIP another user of a private server: needs root"));
  const Result<PrivateServer> server = PrivateServer::Start(MemserverProgram());
  REQUIRE(server);
  REQUIRE(seteuid(65534) == 0);
  const bool answered = Answers(server->url());
  REQUIRE(seteuid(0) == 0);
  CHECK_FALSE(answered);
  CHECK(Answers(server->url()));
}

TEST_CASE("a missing memserver program is named") {
  CHECK_THAT(PrivateServer::Start("/absent/memserver").error().message,
             ContainsSubstring("/absent/memserver: no such file"));
}

}  // namespace
}  // namespace farheap::fabric::test
