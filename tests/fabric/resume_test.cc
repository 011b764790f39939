#include <sys/socket.h>

#include <csignal>

#include "fabric/link/stream_channel.h"
#include "fabric/rdma/verbs_channel.h"
#include "fabric/session/dial.h"
#include "fabric/session/session.h"
#include "tests/fabric/suite.h"

namespace farheap::fabric::test {
namespace {

Time InAMinute() { return Clock::now() + std::chrono::minutes(1); }

TEST_CASE("a resumed session has its slabs and their bytes") {
  FOR_EACH_TRANSPORT();
  const Memserver server(scheme, {"--capacity", "48M"});
  Driver client(server.url());
  std::vector<SlabId> slabs;
  for (uint64_t i = 0; i < wire::kMaxOpenRequests + 4; ++i) {
    slabs.push_back(client.Grant());
    client.WritePage({slabs[i], kPageSize}, i);
  }
  const uint64_t incarnation = client->server().incarnation;
  for (int round = 0; round < 2; ++round) REQUIRE(client.Resume(server.url()));
  CHECK(client->server().incarnation == incarnation);
  for (uint64_t i = 0; i < slabs.size(); ++i) CHECK(IsPainted(client.Read({slabs[i], kPageSize}), i));
  CHECK(server.Query().clients.size() == 1);
}

TEST_CASE("grants and releases that a break cut short leak no slab") {
  FOR_EACH_TRANSPORT();
  const Memserver server(scheme);
  Driver client(server.url());
  const SlabId kept = client.Grant();
  const SlabId released = client.Grant();
  client.WritePage({kept, 0}, 1);
  client->Grant(0);
  // With no room for completions, the grant is made but never reported.
  WaitUntil([&] { return client->Poll({}) && server.Query().used_bytes == 3 * kSlabBytes; });
  client->Release(released);

  REQUIRE(client.Resume(server.url()));
  CHECK(server.Query().used_bytes == kSlabBytes);
  CHECK(IsZero(client.Read({client.Grant(), 0})));
  CHECK(IsPainted(client.Read({kept, 0}), 1));
}

TEST_CASE("an old connection cannot write once a new one has the session") {
  FOR_EACH_TRANSPORT(Scheme::kShm);  // There a write is over when Write returns.
  const Memserver server(scheme);
  Driver old(server.url());
  const SlabId slab = old.Grant();
  old.WritePage({slab, 0}, 1);
  const auto resumed =
      Resume(server.url(), Patient(), old.buffer(0, Driver::kBufferBytes), *old->resume_token());
  REQUIRE(resumed);

  Paint(old.buffer(0, kPageSize), 2);
  old->Write({slab, 0}, old.buffer(0, kPageSize), 0);
  old.AwaitBreak();
  (*resumed)->Break();
  REQUIRE(old.Resume(server.url()));
  CHECK(IsPainted(old.Read({slab, 0}), 1));
}

TEST_CASE("the rest of a write that was cut off does not land after a newer one") {
  FOR_EACH_TRANSPORT(Scheme::kShm, Scheme::kRdma);
  const Memserver server(scheme);
  Driver client(server.url());
  const SlabId slab = client.Grant();
  const std::shared_ptr<const ResumeToken> resume_token = client->resume_token();
  const auto epoch = static_cast<uint64_t>(Clock::now().time_since_epoch().count());
  const Result<Line> old =
      Dial(server.url(), Patient(), {wire::Purpose::kResume, resume_token->identity, epoch}, InAMinute());
  REQUIRE(old);
  const std::vector<std::byte> stale(kPageSize / 2, std::byte{0x55});
  auto& channel = static_cast<StreamChannel&>(*old->channel);
  channel.SendWithPayload(wire::Write{{static_cast<uint32_t>(slab), 0, kPageSize}}, stale);
  REQUIRE(channel.Flush());

  REQUIRE(client.Resume(server.url()));
  client.WritePage({slab, 0}, 3);
  send(channel.fd(), stale.data(), stale.size(), MSG_NOSIGNAL);
  CHECK_FALSE(AwaitMessage(channel, InAMinute()));
  CHECK(IsPainted(client.Read({slab, 0}), 3));
}

TEST_CASE("a late attempt to resume does not displace a newer connection") {
  FOR_EACH_TRANSPORT();
  const Memserver server(scheme);
  Driver client(server.url());
  const auto earlier = static_cast<uint64_t>(Clock::now().time_since_epoch().count());
  REQUIRE(client.Resume(server.url()));
  const Result<Line> late =
      Dial(server.url(), Patient(), {wire::Purpose::kResume, client->resume_token()->identity, earlier},
           InAMinute());
  REQUIRE_FALSE(late);
  CHECK(late.error().code == EAGAIN);
  CHECK(client.TryGrant());
}

TEST_CASE("a broken session is kept during the grace, and gone after it") {
  FOR_EACH_TRANSPORT();
  const bool short_grace = GENERATE(false, true);
  const Memserver server(scheme, {"--grace", short_grace ? "0.1" : "600"});
  Driver client(server.url());
  client.Grant();
  client->Break();
  if (short_grace) {
    WaitUntil([&] { return server.Query().used_bytes == 0; });
    const Status resumed = client.Resume(server.url());
    REQUIRE_FALSE(resumed);
    CHECK(resumed.error().code == ESTALE);
  } else {
    WaitUntil([&] { return !server.Query().clients.at(0).connected; });
    CHECK(server.Query().used_bytes == kSlabBytes);
  }
}

TEST_CASE("the probe that finds a dead host does no harm to a live one") {
  FOR_EACH_TRANSPORT(Scheme::kShm, Scheme::kTcp);
  const Memserver server(scheme);
  const wire::Identity identity;
  const Result<Line> line = Dial(server.url(), Patient(), {wire::Purpose::kOpen, identity}, InAMinute());
  REQUIRE(line);
  auto& channel = static_cast<VerbsChannel&>(*line->channel);
  channel.Linger(InAMinute());
  const uint64_t before = channel.posted();
  REQUIRE(channel.Probe());
  channel.Linger(InAMinute());
  CHECK(channel.retired() == before + 1);
  channel.Send(wire::Grant{0});
  CHECK(Await<wire::Answer>(channel, InAMinute()));
}

TEST_CASE("a restarted server is not taken for the old one") {
  FOR_EACH_TRANSPORT();
  Memserver server(scheme);
  Driver client(server.url());
  client.Grant();
  server.Signal(SIGKILL);
  server.Wait();
  client.AwaitBreak();
  const Memserver restarted(server.url());
  const Status resumed = client.Resume(server.url());
  REQUIRE_FALSE(resumed);
  CHECK(resumed.error().code == ESTALE);
  CHECK(restarted.Query().incarnation != client->server().incarnation);
}

}  // namespace
}  // namespace farheap::fabric::test
