#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <future>

#include "common/base/page.h"
#include "common/net/address.h"
#include "common/net/control.h"
#include "common/net/metrics_endpoint.h"
#include "tests/catch.h"

namespace farheap {
namespace {

using Catch::Matchers::StartsWith;
using std::chrono_literals::operator""ms;

constexpr Duration kAmple = std::chrono::seconds(60);

bool IsReadable(int fd, int wait_ms = 0) {
  pollfd event{.fd = fd, .events = POLLIN};
  return poll(&event, 1, wait_ms) == 1;
}

// Runs `client` on another thread, and serves whenever the server's descriptor says so.
template <typename Server, typename Handler, typename Client>
auto WhileServing(Server& server, const Handler& handler, Client client) {
  auto result = std::async(std::launch::async, client);
  while (result.wait_for(0ms) != std::future_status::ready) {
    if (IsReadable(server.fd(), 5)) server.Serve(handler);
  }
  return result.get();
}

sockaddr_in Loopback(uint16_t port) { return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}}; }

Fd Dial(uint16_t port) {
  Fd peer(socket(AF_INET, SOCK_STREAM, 0));
  const sockaddr_in address = Loopback(port);
  if (connect(peer.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) peer.Reset();
  return peer;
}

std::string ReadToEnd(const Fd& peer) {
  std::string all;
  std::array<char, 4096> buffer{};
  for (ssize_t got = 0; (got = read(peer.get(), buffer.data(), buffer.size())) > 0;)
    all.append(buffer.data(), got);
  return all;
}

std::pair<RequestServer, Fd> ServerAndPeer(Duration timeout) {
  Fd listener(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
  sockaddr_in address = Loopback(0);
  socklen_t size = sizeof address;
  REQUIRE(bind(listener.get(), reinterpret_cast<sockaddr*>(&address), size) == 0);
  REQUIRE(listen(listener.get(), 1) == 0);
  REQUIRE(getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size) == 0);
  return {std::move(*RequestServer::Create(std::move(listener), {"\n", 16, timeout})),
          Dial(ntohs(address.sin_port))};
}

struct Scraped {
  std::string Request(const std::string& request) {
    return WhileServing(endpoint, write, [&] {
      const Fd peer = Dial(port);
      send(peer.get(), request.data(), request.size(), MSG_NOSIGNAL);
      return ReadToEnd(peer);
    });
  }

  MetricsEndpoint endpoint = std::move(*MetricsEndpoint::Open("127.0.0.1:0"));
  uint16_t port =
      static_cast<uint16_t>(std::stoi(endpoint.address().substr(endpoint.address().find(':') + 1)));
  std::function<void(MetricsText&)> write = [](MetricsText& metrics) {
    metrics.Counter("a_total", "As.", 3);
  };
};

TEST_CASE("A control socket is listed, and answers at any length") {
  Result<ControlListener> listener = ControlListener::Open();
  REQUIRE(listener);
  const std::vector<std::string> names = ListControlSockets();
  CHECK(std::count(names.begin(), names.end(), listener->name()) == 1);
  CHECK_FALSE(ControlListener::Open(listener->name()));

  const std::string padding(kMiB, ' ');
  const Result<ControlReply> reply = WhileServing(
      *listener, [&](std::string_view request) { return std::string(request) + padding; },
      [&] { return AskControlSocket(listener->name(), "resize 1 G", kAmple); });
  REQUIRE(reply);
  CHECK((reply->text == "resize 1 G" + padding));
  CHECK(reply->uid == geteuid());
  CHECK(reply->pid == getpid());
}

TEST_CASE("Asking a job that is stopped or gone fails instead of hanging") {
  std::string name;
  {
    const Result<ControlListener> listener = ControlListener::Open();
    name = listener->name();
    // Enough times to fill the queue of connections too.
    for (int i = 0; i < 70; ++i) REQUIRE(AskControlSocket(name, "status", 1ms).error().code == ETIMEDOUT);
  }
  CHECK(AskControlSocket(name, "status", kAmple).error().code == ECONNREFUSED);
}

TEST_CASE_METHOD(Scraped, "The metrics endpoint speaks HTTP") {
  CHECK_THAT(
      Request("GET /metrics?x=1 HTTP/1.1\r\nHost: x\r\n\r\n"),
      StartsWith("HTTP/1.1 200") &&
          Catch::Matchers::EndsWith("\r\n\r\n# HELP a_total As.\n# TYPE a_total counter\na_total 3\n"));
  CHECK_THAT(Request("HEAD /metrics HTTP/1.0\r\n\r\n"),
             StartsWith("HTTP/1.1 200") && !ContainsSubstring("a_total"));
  CHECK_THAT(Request("GET /other HTTP/1.1\r\n\r\n"), StartsWith("HTTP/1.1 404"));
  CHECK_THAT(Request("POST /metrics HTTP/1.1\r\n\r\n"), StartsWith("HTTP/1.1 405"));
  CHECK_THAT(Request("\r\n\r\n"), StartsWith("HTTP/1.1 400"));
  CHECK(Request("GET /metrics HTTP/1.1\r\nX: " + std::string(9000, 'x') + "\r\n\r\n").empty());
}

TEST_CASE_METHOD(Scraped, "Silent peers neither pile up nor keep others waiting") {
  std::vector<Fd> silent;
  for (size_t i = 0; i < 2 * RequestServer::kMostPeers; ++i) {
    silent.push_back(Dial(port));
    endpoint.Serve(write);
  }
  CHECK_THAT(Request("GET /metrics HTTP/1.1\r\n\r\n"), StartsWith("HTTP/1.1 200"));
  for (size_t i = 0; i < RequestServer::kMostPeers; ++i) CHECK(IsReadable(silent[i].get(), 1000));
}

// A control socket would not do here, because any `farheap status` on this machine calls it.
TEST_CASE("A server that has sent a long reply has no more work") {
  auto [server, peer] = ServerAndPeer(kAmple);
  REQUIRE(write(peer.get(), "ask\n", 4) == 4);
  const auto answer = [](std::string_view) { return std::string(16 * kMiB, ' '); };
  CHECK(WhileServing(server, answer, [&peer = peer] { return ReadToEnd(peer); }).size() == 16 * kMiB);
  CHECK_FALSE(IsReadable(server.fd()));
}

TEST_CASE("A silent peer is dropped when its time is up, with no other event to wake the server") {
  auto [server, peer] = ServerAndPeer(20ms);
  const auto answer = [](std::string_view) { return "reply"; };
  CHECK(WhileServing(server, answer, [&peer = peer] { return ReadToEnd(peer); }).empty());
  CHECK_FALSE(IsReadable(server.fd(), 50));
}

TEST_CASE("Each kind of address is accepted in all its spellings") {
  CHECK(ParseHostAndPort("[fe80::1%eth0]", 7)->ToString() == "[fe80::1%eth0]:7");
  CHECK(ParseListenAddress(" :80 ")->ToString() == "0.0.0.0:80");
  CHECK(ParseListenAddress("[localhost]: 80")->ToString() == "localhost:80");
  CHECK(*ParseIpAddress(" [10.0.0.1] ") == "10.0.0.1");
  CHECK(*ParseIpAddress("fe80::1%eth0") == "fe80::1%eth0");
  for (const char* text : {"", "host", "10.0.0.1:80", "[::1]:80", "[::1"}) CHECK_FALSE(ParseIpAddress(text));
}

TEST_CASE_METHOD(Scraped, "An address that is malformed or in use is refused") {
  for (const char* address : {"", "9470", "host", "host:", "host:65536", "::1:9470", "http://host:1"}) {
    CAPTURE(address);
    CHECK_FALSE(MetricsEndpoint::CheckAddress(address));
  }
  CHECK(MetricsEndpoint::CheckAddress("[::1]:9470"));
  CHECK_THAT(MetricsEndpoint::Open(endpoint.address()).error().message, ContainsSubstring("another port"));
}

TEST_CASE("A label cannot drive a terminal") {
  MetricsText metrics;
  metrics.Gauge("g", "G.", 1, {{"a", "\x1b[2J\xe2\x80\xae\u00e9"}});  // NOLINT(misc-misleading-bidirectional)
  CHECK_THAT(metrics.text(), ContainsSubstring("{a=\"\\\\x1b[2J\\\\xe2\\\\x80\\\\xae\u00e9\"}"));
}

TEST_CASE("Labels stay text, and a metric is described once") {
  MetricsText metrics;
  metrics.Gauge("g", "G.", 0.5, {{"a", "x\"\\\n\xff"}, {"b", "y"}});
  metrics.Gauge("g", "G.", UINT64_MAX, {{"a", "z"}});
  CHECK(metrics.text() ==
        "# HELP g G.\n# TYPE g gauge\ng{a=\"x\\\"\\\\\\n\ufffd\",b=\"y\"} 0.5\ng{a=\"z\"} "
        "18446744073709551615\n");
}

}  // namespace
}  // namespace farheap
