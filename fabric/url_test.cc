#include "fabric/url.h"

#include "tests/catch.h"

namespace farheap::fabric {
namespace {

TEST_CASE("a URL parses to its canonical form") {
  const auto [text, canonical] = GENERATE(table<std::string, std::string>({
      {"tcp://donor", "tcp://donor:7470"},
      {" RDMA://10.0.0.5:1/\n", "rdma://10.0.0.5:1"},
      {"tcp://[::1]", "tcp://[::1]:7470"},
      {"rdma://[fe80::1%eth0]:65535", "rdma://[fe80::1%eth0]:65535"},
      {"shm:///run/a b/é.sock", "shm:///run/a b/é.sock"},
  }));
  const Result<Url> url = ParseUrl(text);
  REQUIRE(url);
  CHECK(url->ToString() == canonical);
  CHECK(*ParseUrl(canonical) == *url);
}

TEST_CASE("a malformed URL is refused in one short line that says what is wrong") {
  const auto [text, cause] = GENERATE(table<std::string, std::string>({
      {"", "scheme"},
      {"donor:7470", "scheme"},
      {"http://donor", "scheme"},
      {"tcp://", "host"},
      {"tcp://:80", "host"},
      {"tcp://a b", "host"},
      {"tcp://" + std::string(100'000, 'x'), "host"},
      {"tcp://a:", "port"},
      {"tcp://a:65536", "port"},
      {"tcp://a:-1", "port"},
      {"tcp://a:1/x", "port"},
      {"tcp://::1", "brackets"},
      {"tcp://[donor]", "IPv6"},
      {"tcp://[::1", "IPv6"},
      {"shm://relative", "absolute"},
      {"shm:///" + std::string(107, 'x'), "107 bytes"},
  }));
  const Result<Url> url = ParseUrl(text);
  REQUIRE_FALSE(url);
  CHECK_THAT(url.error().message, ContainsSubstring(cause));
  CHECK(url.error().message.size() < 400);
}

TEST_CASE("a name resolves to URLs with addresses and the same port") {
  const Result<std::vector<Url>> urls = Resolve(*ParseUrl("rdma://localhost:9"));
  REQUIRE(urls);
  CHECK(std::count(urls->begin(), urls->end(), *ParseUrl("rdma://127.0.0.1:9")) == 1);
}

}  // namespace
}  // namespace farheap::fabric
