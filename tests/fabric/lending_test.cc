#include <sys/resource.h>

#include <csignal>
#include <future>
#include <list>
#include <set>

#include "common/os/read_file.h"
#include "tests/fabric/suite.h"

namespace farheap::fabric::test {
namespace {

TEST_CASE("a server lends exactly its capacity, and says when there is room again") {
  FOR_EACH_TRANSPORT();
  const Memserver server(scheme, {"--capacity", "48M"});
  Driver greedy(server.url());
  Driver late(server.url());
  for (uint64_t tag = 0; tag < 40; ++tag) greedy->Grant(tag);
  std::set<SlabId> slabs;
  for (const Completion& done : greedy.Collect(40)) {
    if (done.kind == Completion::Kind::kGranted) slabs.insert(done.slab);
  }
  CHECK(slabs.size() == 24);
  CHECK(server.Query().used_bytes == 48 * kMiB);
  REQUIRE(late.Until([&] { return late->server().free_bytes == 0; }));
  CHECK_FALSE(late.TryGrant());

  greedy.Release(*slabs.begin());
  REQUIRE(late.Until([&] { return late->server().free_bytes == kSlabBytes; }));
  CHECK(late.TryGrant());
}

TEST_CASE("a slab is taken back when its client ends, and is zeros when it is lent again") {
  FOR_EACH_TRANSPORT();
  const Memserver server(scheme, {"--capacity", "2M"});
  Driver first(server.url());
  Paint(first.buffer(0, kSlabBytes), 1);
  first->Write({first.Grant(), 0}, first.buffer(0, kSlabBytes), 0);
  first.Collect(1);
  first.Close();
  WaitUntil([&] { return server.Query().clients.empty(); });
  Driver second(server.url());
  CHECK(IsZero(second.Read({second.Grant(), 0}, kSlabBytes)));
}

TEST_CASE("a slab that cannot be mapped is given back and refused, and the limit is named once") {
  if (std::getenv("FARHEAP_TEST_SANITIZER") != nullptr) {
    std::puts("SKIP a slab that cannot be mapped: a sanitizer may need address space at any moment");
    return;
  }
  const Memserver server(Scheme::kShm);
  Driver client(server.url());
  const CapturedLog log;
  rlimit usual{};
  getrlimit(RLIMIT_AS, &usual);
  const rlimit tight{*NumberAfter(*ReadFile("/proc/self/status"), "VmSize:") * kKiB + kMiB, usual.rlim_max};
  REQUIRE(setrlimit(RLIMIT_AS, &tight) == 0);
  const bool granted = client.TryGrant() || client.TryGrant();
  setrlimit(RLIMIT_AS, &usual);
  CHECK_FALSE(granted);
  REQUIRE(log.Lines().size() == 1);
  CHECK_THAT(log.Lines()[0], ContainsSubstring("raise 'ulimit -v', which is"));
  client.WritePage({client.Grant(), 0}, 1);
  CHECK(server.Query().used_bytes == kSlabBytes);
}

TEST_CASE("a quota limits each client apart from the others") {
  FOR_EACH_TRANSPORT();
  const Memserver server(scheme, {"--quota", "5M"});
  Driver one(server.url());
  CHECK(one->server().free_bytes == 4 * kMiB);
  const SlabId slab = one.Grant();
  one.Grant();
  CHECK_FALSE(one.TryGrant());
  CHECK(Driver(server.url()).TryGrant());
  one.Release(slab);
  CHECK(one.TryGrant());
}

TEST_CASE("many clients at once each keep their own bytes") {
  FOR_EACH_TRANSPORT();
  const size_t count = scheme == Scheme::kRdma ? 4 : 64;
  const Memserver server(scheme, {"--capacity", std::to_string(count * kSlabBytes)});
  std::list<Driver> clients;
  std::vector<SlabId> slabs;
  for (size_t i = 0; i < count; ++i) {
    slabs.push_back(clients.emplace_back(server.url()).Grant());
    clients.back().WritePage({slabs[i], 0}, i);
  }
  CHECK(server.Query().clients.size() == count);
  size_t i = 0;
  for (Driver& client : clients) {
    CHECK(IsPainted(client.Read({slabs[i], 0}), i));
    ++i;
  }
}

TEST_CASE("a drain asks for the slabs, ends when they are back, and unpins the memory") {
  FOR_EACH_TRANSPORT();
  const Memserver server(scheme);
  Driver client(server.url());
  const SlabId slab = client.Grant();
  auto drained = std::async(std::launch::async,
                            [&] { return Drain(server.url(), Patient(), std::chrono::minutes(1), nullptr); });
  REQUIRE(client.Until([&] { return client->server().draining; }));
  CHECK_FALSE(client.TryGrant());
  client->Release(slab);
  CHECK_FALSE(client.TryGrant());
  const Result<ServerStatus> status = drained.get();
  REQUIRE(status);
  CHECK(status->used_bytes == 0);
  CHECK(server.Query().draining);
  WaitUntil([&] { return server.Figure("status", "VmLck:") == 0; });
}

TEST_CASE("a blocked drain names the client, loses nothing, and puts the server back into service") {
  FOR_EACH_TRANSPORT();
  const Memserver server(scheme);
  ConnectOptions options = Patient();
  options.name = "hoarder \xff\n";
  Driver client(server.url(), options);
  client->ReportStuck(true);
  const SlabId slab = client.Grant();
  client.WritePage({slab, 0}, 1);

  const Result<ServerStatus> status = Drain(server.url(), Patient(), Duration::zero(), nullptr);
  REQUIRE(status);
  REQUIRE(status->clients.size() == 1);
  CHECK(status->clients[0].name == options.name);
  CHECK(status->clients[0].used_bytes == kSlabBytes);
  CHECK(status->clients[0].stuck);
  WaitUntil([&] { return !server.Query().draining; });
  CHECK(client.TryGrant());
  CHECK(IsPainted(client.Read({slab, 0}), 1));
}

TEST_CASE("after SIGTERM a server serves until its slabs are back, and then exits 0") {
  FOR_EACH_TRANSPORT();
  Memserver server(scheme);
  Driver client(server.url());
  const SlabId slab = client.Grant();
  client.WritePage({slab, 0}, 1);
  server.Signal(SIGTERM);
  REQUIRE(client.Until([&] { return client->server().draining; }));
  server.Signal(SIGTERM);
  CHECK(server.Query().draining);
  CHECK(IsPainted(client.Read({slab, 0}), 1));
  client->Release(slab);
  client.AwaitBreak();
  CHECK(server.Wait() == 0);
  if (scheme == Scheme::kShm) CHECK(access(server.url().path.c_str(), F_OK) != 0);
}

TEST_CASE("a server that is not there is an error that names it") {
  FOR_EACH_TRANSPORT();
  Memserver server(scheme);
  server.Signal(SIGTERM);
  CHECK(server.Wait() == 0);
  std::array<std::byte, 64> buffers{};
  const Result<std::unique_ptr<Connection>> connection = Connect(server.url(), Patient(), buffers);
  REQUIRE_FALSE(connection);
  CHECK_THAT(connection.error().message,
             ContainsSubstring(server.url().ToString()) && ContainsSubstring("; check that a memserver"));
}

}  // namespace
}  // namespace farheap::fabric::test
