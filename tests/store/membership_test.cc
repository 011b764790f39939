#include <netinet/in.h>
#include <sys/mount.h>

#include "tests/catch.h"
#include "tests/store/checked_store.h"
#include "tests/store/donor.h"

namespace farheap::testing {
namespace {

constexpr size_t kPagesPerMiB = kMiB / kPageSize;

std::string UnusedLoopbackUrl() { return "http://127.0.0.1:" + std::to_string(Proxy().port()); }

size_t ServersUp(CheckedStore& store) {
  const std::vector<ServerReport> servers = store->Servers();
  return std::count_if(servers.begin(), servers.end(),
                       [](const auto& server) { return server.state == "up"; });
}

TEST_CASE("a job takes up servers that register in etcd, and outlives etcd") {
  if (Process({"etcd", "--version"}).Wait() != 0) {
    std::puts("SKIP etcd: etcd-server is not installed");
    return;
  }
  const ScratchDirectory data;
  const std::string url = UnusedLoopbackUrl();
  const std::string peer = UnusedLoopbackUrl();
  std::optional<Process> etcd(std::vector<std::string>{
      "etcd", "--data-dir", data.path(), "--listen-client-urls", url, "--advertise-client-urls", url,
      "--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster",
      "default=" + peer});
  Donors donors("shm", 2, 32, {"--etcd", url});
  const StoreSettings settings{.etcd = {url}, .redundancy = {1, 1}};
  WaitUntilOpenable(settings);
  CheckedStore store(settings);
  store.Append(8 * kPagesPerMiB);

  const auto elsewhere = OpenStore({.etcd = {url + "/another-cluster"}});
  REQUIRE_FALSE(elsewhere);
  CHECK_THAT(elsewhere.error().message, ContainsSubstring("lists no memory server"));

  donors[0].Kill();
  store.Until("the loss of a copy", [&] { return store->Counters().pages_degraded > 0; });
  donors.emplace_back("shm", 32, std::vector<std::string>{"--etcd", url});
  store.UntilWhole();
  CHECK(store.Report(donors[2].url()).stored_bytes == 8 * kMiB);

  etcd.reset();
  store.Append(8 * kPagesPerMiB);
  donors[1].Kill();
  store.UntilDown(donors[1].url());
  CHECK(store.ReadAll() == 0);
}

TEST_CASE("a job starts without a server or an etcd that is down, and takes the server up later") {
  Donors donors("tcp", 3, 32);
  donors[1].Kill();
  StoreSettings settings = donors.Settings("copies=2");
  settings.etcd.url = UnusedLoopbackUrl();
  const CapturedLog log;
  CheckedStore store(settings);
  REQUIRE(log.Lines().size() == 2);
  CHECK_THAT(log.Lines()[0], ContainsSubstring(donors[1].url()) && ContainsSubstring("starting without it"));
  CHECK_THAT(log.Lines()[1], ContainsSubstring("etcd") && ContainsSubstring("starting without it"));
  store.Append(4 * kPagesPerMiB);

  settings.redundancy = {1, 2};
  CHECK_THAT(OpenStore(settings).error().message, ContainsSubstring(donors[1].url()));
  donors[1].Restart();
  store.UntilState(donors[1].url(), "up");
  CHECK(store.ReadAll() == 0);
}

TEST_CASE("a patience that is longer than a server's grace gets one warning") {
  const Donors donors("tcp", 2, 16, {"--grace=10"});
  const CapturedLog log;
  StoreSettings settings = donors.Settings();
  CHECK(OpenStore(settings));
  settings.patience = std::chrono::seconds(30);
  CHECK(OpenStore(settings));
  REQUIRE(log.Lines().size() == 1);
  CHECK_THAT(log.Lines()[0], ContainsSubstring("--patience is 30") && ContainsSubstring("--grace"));
}

TEST_CASE("a name stands for all its addresses, and is resolved again") {
  if (!EnterPrivateMounts("DNS")) return;
  const ScratchDirectory etc;
  const std::string hosts = etc.Write("hosts", "127.0.0.2 donors.test\n127.0.0.3 donors.test\n");
  REQUIRE(mount(hosts.c_str(), "/etc/hosts", nullptr, MS_BIND, nullptr) == 0);
  // So that no question leaves this host.
  REQUIRE(mount(etc.Write("nss", "hosts: files\n").c_str(), "/etc/nsswitch.conf", nullptr, MS_BIND,
                nullptr) == 0);

  const Proxy port_holder;
  const std::string port = ":" + std::to_string(port_holder.port());
  std::deque<Memserver> servers;
  for (const char* host : {"127.0.0.2", "127.0.0.3", "127.0.0.4"}) {
    servers.emplace_back(*fabric::ParseUrl("tcp://" + (host + port)));
  }
  CheckedStore store(
      {.servers = {"tcp://donors.test" + port}, .resolve_interval = std::chrono::milliseconds(50)});
  store.UntilOutside("both addresses", [&] { return ServersUp(store) == 2; });
  store.Append(24 * kPagesPerMiB);

  etc.Write("hosts", "127.0.0.4 donors.test\n");
  store.UntilOutside("the new address", [&] { return ServersUp(store) == 3; });
  etc.Write("hosts", "");
  store.Append(16 * kPagesPerMiB);
  CHECK(store->Counters().remote_bytes == 40 * kMiB);
  CHECK(store.ReadAll() == 0);
  CHECK_FALSE(OpenStore({.servers = {"tcp://donors.test" + port}}));
  umount2("/etc/hosts", MNT_DETACH);
  umount2("/etc/nsswitch.conf", MNT_DETACH);
}

}  // namespace
}  // namespace farheap::testing
