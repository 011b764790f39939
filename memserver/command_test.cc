#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "common/os/read_file.h"
#include "tests/fabric/suite.h"

namespace farheap::fabric::test {
namespace {

using Words = std::vector<std::string>;

// Runs a command that must fail, and returns its one line.
std::string Refusal(const Words& command) {
  Process process(command);
  CHECK(process.Wait() != 0);
  std::string output = process.Output();
  CHECK_THAT(output, Catch::Matchers::StartsWith("memserver: ") && ContainsSubstring("; "));
  CHECK(output.find('\n') == output.size() - 1);
  return output;
}

Words Command(const Words& flags) {
  Words command{MemserverProgram(), "--listen=tcp://127.0.0.1:0", "--capacity=2M"};
  command.insert(command.end(), flags.begin(), flags.end());
  return command;
}

TEST_CASE("a bad command line gets one line with the cause and the cure") {
  const ScratchDirectory scratch;
  const std::string file = scratch.Write("file", std::string(16, 'k'));
  CHECK_THAT(Refusal({MemserverProgram()}), ContainsSubstring("--listen"));
  CHECK_THAT(Refusal(Command({"--capacty=1G"})), ContainsSubstring("--capacity"));
  CHECK_THAT(Refusal(Command({"--capacity=1,5G"})), ContainsSubstring("comma"));
  CHECK_THAT(Refusal(Command({"--quota=1M"})), ContainsSubstring("at least 2 MiB"));
  CHECK_THAT(Refusal(Command({"--capacity=1000T"})), ContainsSubstring("lower --capacity"));
  CHECK_THAT(Refusal(Command({"--listen=udp://a"})), ContainsSubstring("scheme"));
  CHECK_THAT(Refusal(Command({"--listen=tcp://0.0.0.0:0"})),
             ContainsSubstring("--key-file") && ContainsSubstring("--insecure"));
  CHECK_THAT(Refusal(Command({"--listen=rdma://127.0.0.1:0"})),
             ContainsSubstring("--key-file") && ContainsSubstring("--insecure"));
  CHECK_THAT(Refusal(Command({"--key-file", file, "--insecure"})), ContainsSubstring("contradict"));
  CHECK_THAT(Refusal(Command({"--key-file="})), ContainsSubstring("--key-file"));
  CHECK_THAT(Refusal(Command({"--etcd=ftp://a"})), ContainsSubstring("malformed etcd URL"));
  CHECK_THAT(Refusal(Command({"--listen=shm://" + file})), ContainsSubstring("in use"));
  CHECK(ReadTrimmed(file) == std::string(16, 'k'));
  CHECK_THAT(Refusal({MemserverProgram(), "--private"}), ContainsSubstring("--help"));
}

TEST_CASE("an address that another server has is not taken from it") {
  FOR_EACH_TRANSPORT();
  const Memserver first(scheme);
  CHECK_THAT(Refusal(Command({"--insecure", "--listen", first.url().ToString()})),
             ContainsSubstring("in use"));
  CHECK(Driver(first.url()).TryGrant());
}

TEST_CASE("a server that cannot pin names the limit to raise") {
  Words command = Command({"--capacity=16M"});
  command.insert(command.begin(), {"prlimit", "--memlock=65536"});
  if (geteuid() == 0) command.insert(command.begin(), {"setpriv", "--bounding-set=-ipc_lock"});
  CHECK_THAT(Refusal(command), ContainsSubstring("cannot pin 16 MiB") && ContainsSubstring("ulimit -l"));
}

TEST_CASE("help has examples, and the version needs no other flag") {
  Process help({MemserverProgram(), "--help"});
  Process version({MemserverProgram(), "--version"});
  CHECK((help.Wait() == 0 && version.Wait() == 0));
  CHECK_THAT(help.Output(), ContainsSubstring("memserver --listen rdma://"));
  CHECK_THAT(version.Output(), Catch::Matchers::Matches("memserver [0-9.]+\n"));
}

TEST_CASE("listeners of different kinds lend from one pinned capacity") {
  const ScratchDirectory scratch;
  const Url shm{.scheme = Scheme::kShm, .path = scratch.Path("socket")};
  const Memserver server(Scheme::kTcp, {"--listen", shm.ToString(), "--capacity=4M"});
  Driver local(shm);
  Driver remote(server.url());
  const SlabId shared = local.Grant();
  local.WritePage({shared, 0}, 1);
  remote.Grant();
  CHECK_FALSE(remote.TryGrant());
  CHECK(server.Figure("status", "VmLck:") == 4096);
  local.Release(shared);
  CHECK(IsZero(remote.Read({remote.Grant(), 0}, kSlabBytes)));
  CHECK(server.Figure("status", "VmLck:") == 4096);
}

TEST_CASE("an idle server with clients is never scheduled") {
  FOR_EACH_TRANSPORT();
  const Memserver server(scheme);
  Driver client(server.url());
  client.Read({client.Grant(), 0});
  const auto switches = [&] { return server.Figure("status", "voluntary_ctxt_switches:"); };
  WaitUntil([&] {
    const uint64_t before = switches();
    std::this_thread::sleep_for(std::chrono::seconds(1));
    return switches() == before &&
           ReadFile("/proc/" + std::to_string(server.pid()) + "/stat")->find(") S") != std::string::npos;
  });
}

TEST_CASE("the slabs of a killed process on this host are freed without the grace") {
  const Memserver server(Scheme::kShm, {"--grace=3600"});
  const pid_t child = fork();
  if (child == 0) {
    Driver client(server.url());
    client.Grant();
    _exit(pause());
  }
  WaitUntil([&] { return server.Query().used_bytes > 0; });
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  WaitUntil([&] { return server.Query().clients.empty(); });
}

TEST_CASE("a blocked SIGTERM names the client, and a SIGINT then gives up") {
  Memserver server(Scheme::kTcp);
  ConnectOptions options = Patient();
  options.name = "hoarder";
  Driver client(server.url(), options);
  client->ReportStuck(true);
  client.Grant();
  server.Signal(SIGTERM);
  WaitUntil([&] {
    return server.Output().find("2 MiB of hoarder, whose pages have nowhere to go") != std::string::npos;
  });
  server.Signal(SIGINT);
  CHECK(server.Wait() == 1);
}

TEST_CASE("metrics count what is lent, and keep a client's name as text") {
  const Memserver server(Scheme::kTcp, {"--metrics=127.0.0.1:0"});
  ConnectOptions options = Patient();
  options.name = "a\"b";
  Driver client(server.url(), options);
  client.WritePage({client.Grant(), 0}, 1);
  const std::string log = server.Output();
  const size_t start = log.find("http://");
  Process scrape({"/usr/bin/python3", "-c",
                  "import sys, urllib.request as web; "
                  "print(web.build_opener(web.ProxyHandler({})).open(sys.argv[1]).read().decode())",
                  log.substr(start, log.find('\n', start) - start)});
  REQUIRE(scrape.Wait() == 0);
  CHECK_THAT(scrape.Output(), ContainsSubstring("\nfarheap_memserver_used_bytes 2097152\n") &&
                                  ContainsSubstring("\nfarheap_memserver_tcp_written_bytes_total 4096\n") &&
                                  ContainsSubstring(R"(client="a\"b"} 2097152)"));
}

}  // namespace
}  // namespace farheap::fabric::test
