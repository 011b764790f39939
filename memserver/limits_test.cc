#include <sys/resource.h>
#include <sys/socket.h>

#include "common/net/socket.h"
#include "common/os/poller.h"
#include "common/os/read_file.h"
#include "fabric/link/stream_channel.h"
#include "fabric/session/dial.h"
#include "memserver/server.h"
#include "tests/fabric/suite.h"

namespace farheap::fabric::test {
namespace {

using memserver::Peer;

Time InAMinute() { return Clock::now() + std::chrono::minutes(1); }

Fd ConnectAndSend(const Url& url, std::span<const std::byte> bytes) {
  Result<Fd> socket = ConnectTcp(LookUp(url.host, url.port)->front(), {}, InAMinute());
  REQUIRE(socket);
  send(socket->get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  return std::move(*socket);
}

bool IsHungUpOn(int socket) { return static_cast<bool>(WaitFor(socket, EPOLLRDHUP, InAMinute())); }

// A session of its own with slab 0, without the checks of Connection.
Line OpenWithSlab(const Url& url) {
  const wire::Identity identity;
  Result<Line> line = Dial(url, Patient(), {wire::Purpose::kOpen, identity}, InAMinute());
  REQUIRE(line);
  line->channel->Send(wire::Grant{0});
  REQUIRE(Await<wire::Answer>(*line->channel, InAMinute())->granted);
  return std::move(*line);
}

// A server with a well-behaved client, which must not notice what the others do.
struct Bystander {
  Bystander() { client.WritePage({slab, 0}, 1); }

  void CheckUnharmed(uint64_t most_growth) {
    CHECK(IsPainted(client.Read({slab, 0}), 1));
    CHECK(server.Figure("status", "VmHWM:") * kKiB < resident_at_start + most_growth);
  }

  Memserver server{Scheme::kTcp};
  Driver client{server.url()};
  SlabId slab = client.Grant();
  uint64_t resident_at_start = server.Figure("status", "VmRSS:") * kKiB;
};

TEST_CASE_METHOD(Bystander, "garbage, and requests before the handshake, are hung up on") {
  CHECK(IsHungUpOn(ConnectAndSend(server.url(), std::vector(kMiB, std::byte{0xff})).get()));
  for (const wire::Message& early :
       std::vector<wire::Message>{wire::Proof{}, wire::Grant{}, wire::Inspect{true}, wire::Read{{0, 0, 1}}}) {
    CHECK(IsHungUpOn(ConnectAndSend(server.url(), wire::Codec().Encode(early).bytes()).get()));
  }
  CHECK_FALSE(server.Query().draining);
  CheckUnharmed(2 * kMiB);
}

TEST_CASE_METHOD(Bystander, "a client of another version is told which one the server speaks") {
  wire::Frame hello = wire::Codec().Encode(wire::Hello{});
  hello.storage[2] = std::byte{wire::kVersion + 1};
  StreamChannel channel(ConnectAndSend(server.url(), hello.bytes()));
  CHECK(Await<wire::HandshakeReply>(channel, InAMinute())->outcome == wire::HandshakeResult::kWrongVersion);
}

TEST_CASE_METHOD(Bystander, "a client of an earlier revision learns that the versions differ") {
  StreamChannel channel(
      ConnectAndSend(server.url(), wire::Codec().Encode(wire::Hello{.revision = 0}).bytes()));
  CHECK_THAT(AwaitMessage(channel, InAMinute()).error().message,
             ContainsSubstring("speaks protocol version"));
}

TEST_CASE_METHOD(Bystander, "an oversized write is hung up on before its bytes are read") {
  const Line line = OpenWithSlab(server.url());
  line.channel->Send(wire::Write{{0, 1, UINT32_MAX}});
  CHECK(AwaitMessage(*line.channel, InAMinute()).error().code == ECONNRESET);
  CheckUnharmed(2 * kMiB);
}

TEST_CASE_METHOD(Bystander, "a client that asks and never reads costs a bounded amount") {
  const Line line = OpenWithSlab(server.url());
  // Until its own socket is full, which shows that the server has stopped reading.
  for (int round = 0; (line.channel->interest() & EPOLLOUT) == 0; ++round) {
    REQUIRE(round < 100'000);
    for (int i = 0; i < 100; ++i) line.channel->Send(wire::Read{{0, 0, kSlabBytes}});
    static_cast<void>(line.channel->Flush());
  }
  CheckUnharmed(4 * kMiB);
}

TEST_CASE_METHOD(Bystander, "idle and truncated connections are bounded in number, and dropped in time") {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  const wire::Frame hello = wire::Codec().Encode(wire::Hello{});
  std::vector<Fd> strangers;
  for (size_t i = 0; i < memserver::Server::kMaxStrangers + 200; ++i) {
    strangers.push_back(ConnectAndSend(server.url(), hello.bytes().first(i % (hello.size + 1))));
  }
  CHECK(Driver(server.url()).TryGrant());
  CHECK(ListDirectory("/proc/" + std::to_string(server.pid()) + "/fd")->size() <
        memserver::Server::kMaxStrangers + 20);
  CHECK(
      std::all_of(strangers.begin(), strangers.end(), [](const Fd& each) { return IsHungUpOn(each.get()); }));
  CheckUnharmed(16 * kMiB);
}

TEST_CASE("a client that stops inside a message is given a deadline, and one between messages is not") {
  std::array<int, 2> ends{};
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0);
  REQUIRE(wire::StartCryptography());
  memserver::SessionTable sessions(std::make_unique<memserver::SlabPool>(kSlabBytes), 0, {});
  memserver::PeerContext host{sessions};
  const Time now;
  Peer peer(memserver::PeerId{1}, memserver::MakeShmLink(Fd(ends[0])), host, now);
  StreamChannel channel{Fd(ends[1])};
  CHECK(peer.deadline() == now + Peer::kHandshakeLimit);

  const wire::Identity identity;
  const wire::Hello hello{.session = identity.public_key()};
  channel.Send(hello);
  REQUIRE((channel.Flush() && peer.Serve(now)));
  channel.Send(
      wire::Handshake(std::nullopt, hello, *Await<wire::Challenge>(channel, InAMinute())).Prove(identity));
  REQUIRE((channel.Flush() && peer.Serve(now)));
  CHECK_FALSE(peer.deadline());

  REQUIRE(write(channel.fd(), "FH", 2) == 2);
  REQUIRE(peer.Serve(now));
  CHECK(peer.deadline() == now + Peer::kStallLimit);
  CHECK_FALSE(peer.Expire(now + Peer::kStallLimit));
}

}  // namespace
}  // namespace farheap::fabric::test
