#include "fabric/link/stream_channel.h"
#include "fabric/rdma/verbs_channel.h"
#include "fabric/session/dial.h"
#include "fabric/session/session.h"
#include "tests/fabric/suite.h"

namespace farheap::fabric::test {
namespace {

ConnectOptions WithKey(std::string_view text) {
  ConnectOptions options = Patient();
  options.key = *Key::FromText(text);
  return options;
}

// A session without the checks of Connection, to show that the server has checks of its own.
class UncheckedClient {
 public:
  explicit UncheckedClient(const Url& url) {
    Line line = Open(url, wire::Purpose::kOpen);
    line.channel->Send(wire::Grant{0});
    const Result<wire::Answer> answer = Await<wire::Answer>(*line.channel, deadline_);
    REQUIRE((answer && answer->granted));
    own_ = {answer->address, answer->remote_key};
    if (url.scheme == Scheme::kTcp) {
      transport_ = MakeTcpTransport(Take<StreamChannel>(std::move(line)),
                                    Take<StreamChannel>(Open(url, wire::Purpose::kJoin)), Patient().silence);
    } else {
      transport_ = std::move(*MakeVerbsTransport(Take<VerbsChannel>(std::move(line)),
                                                 Take<VerbsChannel>(Open(url, wire::Purpose::kJoin)), page_,
                                                 Patient().silence));
    }
  }

  const SlabAccess& own() const { return own_; }

  void ReleaseOwn() {
    transport_->control().Send(wire::Release{0});
    REQUIRE(Await<wire::Answer>(transport_->control(), deadline_));
  }

  bool CanTransfer(Completion::Kind kind, RemoteAddress where, const SlabAccess& access) {
    Inbox inbox;
    transport_->Start({kind, Priority::kBulk, where, page_}, access, inbox);
    WaitUntil([&] { return !transport_->Advance(Clock::now(), true, inbox) || !inbox.completions.empty(); });
    return !inbox.completions.empty();
  }

 private:
  Line Open(const Url& url, wire::Purpose purpose) {
    Result<Line> line = Dial(url, Patient(), {purpose, identity_, 0, &tickets_}, deadline_);
    REQUIRE(line);
    return std::move(*line);
  }

  template <typename Kind>
  static std::unique_ptr<Kind> Take(Line line) {
    return std::unique_ptr<Kind>(static_cast<Kind*>(line.channel.release()));
  }

  TicketChain tickets_;
  Time deadline_ = Clock::now() + std::chrono::minutes(1);
  wire::Identity identity_;
  std::vector<std::byte> page_{kPageSize};
  SlabAccess own_;
  std::unique_ptr<Transport> transport_;
};

TEST_CASE("only a client with the server's key is served, administrators included") {
  FOR_EACH_TRANSPORT();
  const ScratchDirectory scratch;
  const Memserver server(scheme, {"--key-file", scratch.Write("key", "correct horse battery\r\n")});
  const ConnectOptions right = WithKey("correct horse battery");
  Driver client(server.url(), right);
  const SlabId slab = client.Grant();
  client.WritePage({slab, 0}, 1);

  for (const ConnectOptions& wrong : {Patient(), WithKey("correct horse batterz")}) {
    CHECK(Connect(server.url(), wrong, client.buffer(0, 1)).error().code == EACCES);
    CHECK(Resume(server.url(), wrong, client.buffer(0, 1), *client->resume_token()).error().code == EACCES);
    CHECK(QueryStatus(server.url(), wrong).error().code == EACCES);
    CHECK(Drain(server.url(), wrong, Duration::zero(), nullptr).error().code == EACCES);
  }
  CHECK(server.Query(right).clients.size() == 1);
  CHECK(IsPainted(client.Read({slab, 0}), 1));
}

TEST_CASE("a refused key is explained by what an editor has added to its file") {
  const ScratchDirectory scratch;
  const std::string key = "correct horse battery";
  const Memserver server(Scheme::kTcp, {"--key-file", scratch.Write("key", key + "\n")});
  const auto [text, oddity] =
      GENERATE_REF(table<std::string, std::string>({{"\xef\xbb\xbf" + key, "byte-order mark"},
                                                    {key + " \n", "trailing space"},
                                                    {key + "\r\n\r\n", "blank line"}}));
  ConnectOptions options = Patient();
  options.key = *Key::FromFile(scratch.Write("odd", text));
  CHECK_THAT(QueryStatus(server.url(), options).error().message, ContainsSubstring(oddity));

  Memserver odd(Scheme::kTcp, {"--key-file", scratch.Path("odd")});
  CHECK_FALSE(QueryStatus(odd.url(), WithKey(key)));
  CHECK(odd.WaitForOutput(oddity));
}

TEST_CASE("a client with a key refuses a server that has none") {
  FOR_EACH_TRANSPORT();
  const Memserver server(scheme);
  CHECK(QueryStatus(server.url(), WithKey("correct horse battery")).error().code == EACCES);
}

TEST_CASE("a client can reach neither another's slab, nor past its own, nor one that it has released") {
  FOR_EACH_TRANSPORT(Scheme::kShm);
  const Completion::Kind kind = GENERATE(Completion::Kind::kRead, Completion::Kind::kWritten);
  const Memserver server(scheme, {"--capacity", "4M"});
  Driver other(server.url());
  const SlabId slab = other.Grant();
  other.WritePage({slab, 0}, 1);
  const auto alone = [&] { WaitUntil([&] { return server.Query().used_bytes == kSlabBytes; }); };
  UncheckedClient client(server.url());
  REQUIRE(client.CanTransfer(kind, {SlabId{0}, 0}, client.own()));

  SECTION("another's") {
    CHECK_FALSE(client.CanTransfer(kind, {SlabId{1}, 0}, other->resume_token()->slabs[0].access));
  }
  SECTION("past its own") {
    CHECK_FALSE(client.CanTransfer(kind, {SlabId{0}, kSlabBytes - 1}, client.own()));
  }
  SECTION("released") {
    client.ReleaseOwn();
    alone();
    const SlabId reused = other.Grant();
    other.WritePage({reused, 0}, 2);
    CHECK_FALSE(client.CanTransfer(kind, {SlabId{0}, 0}, client.own()));
    CHECK(IsPainted(other.Read({reused, 0}), 2));
  }
  CHECK(IsPainted(other.Read({slab, 0}), 1));
}

TEST_CASE("a mapping kept after its release leads to nobody else's bytes") {
  FOR_EACH_TRANSPORT(Scheme::kTcp, Scheme::kRdma);
  const Memserver server(scheme, {"--capacity", "2M"});
  Driver first(server.url());
  const SlabId released = first.Grant();
  first.WritePage({released, 0}, 1);
  const std::shared_ptr<Mapping> kept = first->resume_token()->slabs[0].access.mapping;
  first.Release(released);

  Driver second(server.url());
  const SlabId slab = second.Grant();
  second.WritePage({slab, 0}, 2);
  CHECK(IsZero(kept->bytes()));
  Paint(kept->bytes(), 3);
  CHECK(IsPainted(second.Read({slab, 0}), 2));
}

}  // namespace
}  // namespace farheap::fabric::test
