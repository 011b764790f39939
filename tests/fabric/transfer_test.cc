#include <csignal>
#include <random>
#include <set>

#include "tests/fabric/suite.h"

namespace farheap::fabric::test {
namespace {

TEST_CASE("RDMA is among the transports when an address is given for it") {
  const bool given = std::getenv("FARHEAP_TEST_RDMA_ADDRESS") != nullptr;
  if (!given) std::puts("SKIP the fabric suite over RDMA: FARHEAP_TEST_RDMA_ADDRESS is not set");
  CHECK(SchemesUnderTest({Scheme::kShm, Scheme::kTcp}).size() == (given ? 1 : 0));
}

TEST_CASE("a range of any size and alignment comes back as it was written") {
  FOR_EACH_TRANSPORT();
  const Memserver server(scheme);
  Driver client(server.url());
  const SlabId slab = client.Grant();
  using Range = std::pair<uint32_t, size_t>;
  for (const auto& [offset, size] :
       {Range{0, 1}, {kSlabBytes - 1, 1}, {4093, 4099}, {1, 70'001}, {0, kSlabBytes}}) {
    Paint(client.buffer(0, size), offset + size);
    client->Write({slab, offset}, client.buffer(0, size), 7);
    CHECK(client.Collect(1)[0].tag == 7);
    CHECK(IsPainted(client.Read({slab, offset}, size), offset + size));
  }
}

TEST_CASE("a read is not reported before its bytes are there, though a message follows it") {
  FOR_EACH_TRANSPORT();
  const Memserver server(scheme);
  Driver client(server.url());
  const SlabId slab = client.Grant();
  const std::span<std::byte> bytes = client.buffer(0, 16 * kPageSize);
  Paint(bytes, 1);
  client->Write({slab, 0}, bytes, 0);
  client.Collect(1);
  for (int round = 0; round < 20; ++round) {
    client->ReportStuck(false);
    REQUIRE(IsPainted(client.Read({slab, 0}, bytes.size()), 1));
  }
}

TEST_CASE("more transfers than any queue holds each complete once, with the right bytes") {
  FOR_EACH_TRANSPORT();
  const Memserver server(scheme);
  Driver client(server.url());
  const std::array slabs{client.Grant(), client.Grant()};
  constexpr size_t kCount = 1500;
  constexpr size_t kSize = 512;
  // The first third stays in order, so that neighbours can be merged.
  std::vector<RemoteAddress> places;
  for (uint32_t i = 0; i < kCount; ++i) places.push_back({slabs[i * 2 / kCount], i * uint32_t{kSize}});
  std::shuffle(places.begin() + kCount / 3, places.end(), std::mt19937(1));
  const auto each_tag_once = [&] {
    std::set<uint64_t> tags;
    for (const Completion& done : client.Collect(kCount)) tags.insert(done.tag);
    return tags.size() == kCount && *tags.rbegin() == kCount - 1;
  };

  for (size_t i = 0; i < kCount; ++i) {
    Paint(client.buffer(i * kSize, kSize), i);
    client->Write(places[i], client.buffer(i * kSize, kSize), i);
  }
  CHECK(each_tag_once());
  for (size_t i = 0; i < kCount; ++i) {
    client->Read(places[i], client.buffer((kCount + i) * kSize, kSize), i,
                 i % 4 == 0 ? Priority::kDemand : Priority::kBulk);
  }
  CHECK(each_tag_once());
  size_t wrong = 0;
  for (size_t i = 0; i < kCount; ++i)
    wrong += IsPainted(client.buffer((kCount + i) * kSize, kSize), i) ? 0 : 1;
  CHECK(wrong == 0);
}

TEST_CASE("a demand read overtakes the writes queued before it") {
  FOR_EACH_TRANSPORT(Scheme::kShm);  // Over shm nothing is ever queued.
  const Memserver server(scheme);
  Driver client(server.url());
  const SlabId slab = client.Grant();
  const size_t writes = scheme == Scheme::kTcp ? 1024 : 32;
  for (size_t i = 0; i < writes; ++i) client->Write({slab, 0}, client.buffer(0, 128 * kKiB), i);
  client->Read({slab, kMiB}, client.buffer(kMiB, kPageSize), writes, Priority::kDemand);
  const std::vector<Completion> order = client.Collect(writes + 1);
  const auto read =
      std::find_if(order.begin(), order.end(), [&](const Completion& done) { return done.tag == writes; });
  CHECK(static_cast<size_t>(read - order.begin()) < writes / 4);
}

TEST_CASE("a transfer outside a slab breaks the connection instead of happening") {
  FOR_EACH_TRANSPORT();
  const Memserver server(scheme);
  Driver client(server.url());
  const SlabId slab = client.Grant();
  client->Write({slab, kSlabBytes - 1}, client.buffer(0, 2), 0);
  CHECK(client.AwaitBreak().code == EFAULT);
  REQUIRE(client.Resume(server.url()));
  client->Read({SlabId{99}, 0}, client.buffer(0, 1), 0, Priority::kDemand);
  CHECK(client.AwaitBreak().code == EFAULT);
}

TEST_CASE("a stopped server goes on serving the slabs that it has granted") {
  FOR_EACH_TRANSPORT(Scheme::kTcp);
  const Memserver server(scheme);
  Driver client(server.url());
  const SlabId slab = client.Grant();
  client.WritePage({slab, 0}, 1);
  server.Stop();
  client.WritePage({slab, kPageSize}, 2);
  CHECK(IsPainted(client.Read({slab, 0}), 1));
  CHECK(IsPainted(client.Read({slab, kPageSize}), 2));
}

TEST_CASE("a server that leaves a grant unanswered is called unresponsive until it answers") {
  FOR_EACH_TRANSPORT();
  const Memserver server(scheme);
  ConnectOptions options = Patient();
  // Over RDMA this is also how long the device has to deliver the request.
  options.silence = std::chrono::milliseconds(scheme == Scheme::kRdma ? 3000 : 100);
  Driver client(server.url(), options);
  server.Stop();
  client->Grant(5);
  REQUIRE(client.Until([&] { return !client->server().responsive; }));
  server.Signal(SIGCONT);
  CHECK(client.Collect(1)[0].kind == Completion::Kind::kGranted);
  CHECK(client.Until([&] { return client->server().responsive; }));
}

TEST_CASE("a read that gets no answer breaks the connection") {
  FOR_EACH_TRANSPORT(Scheme::kShm, Scheme::kRdma);
  const Memserver server(scheme);
  ConnectOptions options = Patient();
  options.silence = std::chrono::milliseconds(100);
  Driver client(server.url(), options);
  const SlabId slab = client.Grant();
  server.Stop();
  client->Read({slab, 0}, client.buffer(0, kPageSize), 0, GENERATE(Priority::kDemand, Priority::kBulk));
  CHECK(client.AwaitBreak().code == ETIMEDOUT);
}

TEST_CASE("an idle connection asks for no timer, and is woken by its server's death") {
  FOR_EACH_TRANSPORT();
  const Memserver server(scheme);
  Driver client(server.url());
  client.WritePage({client.Grant(), 0}, 1);
  WaitUntil([&] { return client.Until([] { return true; }) && !client->PrepareToSleep(); });
  server.Signal(SIGKILL);
  CHECK_FALSE(client.AwaitBreak().message.empty());
}

}  // namespace
}  // namespace farheap::fabric::test
