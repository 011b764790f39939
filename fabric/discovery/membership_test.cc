#include "fabric/discovery/membership.h"

#include <catch2/catch.hpp>
#include <csignal>
#include <mutex>

#include "common/net/address.h"
#include "common/net/socket.h"
#include "fabric/discovery/etcd_client.h"
#include "tests/support/memserver.h"
#include "tests/support/scratch_directory.h"

namespace farheap::fabric::test {
namespace {

using testing::Memserver, testing::Process, testing::ScratchDirectory, testing::WaitUntil;

// One that the kernel has just found free.
std::string FreeLoopbackUrl() {
  const Result<Fd> socket = ListenTcp(LookUp("127.0.0.1", 0)->front());
  return "http://127.0.0.1:" + std::to_string(Address::OfSocket(socket->get())->Port());
}

class Etcd {
 public:
  // With no memory of an earlier start.
  void Start() {
    if (access("/usr/bin/etcd", X_OK) != 0) {
      std::puts("etcd is not installed");
      std::exit(77);
    }
    const std::string peers = FreeLoopbackUrl();
    data_.emplace();
    process_.emplace(std::vector<std::string>{
        "/usr/bin/etcd", "--data-dir=" + data_->Path("etcd"), "--listen-client-urls=" + url_,
        "--advertise-client-urls=" + url_, "--listen-peer-urls=" + peers,
        "--initial-advertise-peer-urls=" + peers, "--initial-cluster=default=" + peers});
    WaitUntil([&] { return static_cast<bool>(etcd::Client(*etcd::EtcdUrl::Parse(url_), -1).List()); });
  }

  void Kill() { process_.reset(); }
  const std::string& url() const { return url_; }

 private:
  std::string url_ = FreeLoopbackUrl();
  std::optional<ScratchDirectory> data_;
  std::optional<Process> process_;
};

class Observer {
 public:
  explicit Observer(const std::string& url) {
    Result<std::unique_ptr<EtcdTask>> task = WatchServers(url, [this](std::vector<Url> servers) {
      const std::lock_guard lock(mutex_);
      servers_ = std::move(servers);
    });
    REQUIRE(task);
    task_ = std::move(*task);
  }

  bool Sees(const std::vector<Url>& expected) {
    const std::lock_guard lock(mutex_);
    return std::is_permutation(servers_.begin(), servers_.end(), expected.begin(), expected.end());
  }

 private:
  std::mutex mutex_;
  std::vector<Url> servers_;
  std::unique_ptr<EtcdTask> task_;
};

TEST_CASE("a watch sees the servers of its cluster come, leave and die") {
  Etcd etcd;
  etcd.Start();
  Memserver first(Scheme::kTcp, {"--etcd", etcd.url()});
  const Memserver foreign(Scheme::kTcp, {"--etcd", etcd.url() + "/other/"});
  Observer observer(etcd.url());
  Observer other(etcd.url() + "/other");
  const Memserver second(Scheme::kShm, {"--etcd", etcd.url()});
  WaitUntil([&] { return observer.Sees({first.url(), second.url()}) && other.Sees({foreign.url()}); });

  first.Signal(SIGTERM);
  CHECK(first.Wait() == 0);
  second.Signal(SIGKILL);
  WaitUntil([&] { return observer.Sees({}); });
  // By now a lease has run its length, so this one has been renewed.
  CHECK(other.Sees({foreign.url()}));
}

TEST_CASE("servers and watches outlast an etcd that is down and then rebuilt") {
  Etcd etcd;
  CHECK_THAT(WatchServers(etcd.url(), nullptr).error().message,
             Catch::Contains("cannot reach etcd at " + etcd.url()));
  const Memserver early(Scheme::kTcp, {"--etcd", etcd.url()});
  etcd.Start();
  Observer observer(etcd.url());
  WaitUntil([&] { return observer.Sees({early.url()}); });

  etcd.Kill();
  const Memserver late(Scheme::kTcp, {"--etcd", etcd.url()});
  CHECK(observer.Sees({early.url()}));
  CHECK(early.Query().capacity_bytes > 0);
  etcd.Start();
  WaitUntil([&] { return observer.Sees({early.url(), late.url()}); });
}

TEST_CASE("a server on every address is listed by the one that leads to etcd") {
  Etcd etcd;
  etcd.Start();
  Observer observer(etcd.url());
  const auto listed = RegisterServer(etcd.url(), {*ParseUrl("shm:///unused"), *ParseUrl("tcp://0.0.0.0:9")});
  REQUIRE(listed);
  WaitUntil([&] { return observer.Sees({*ParseUrl("tcp://127.0.0.1:9")}); });
}

TEST_CASE("a malformed etcd URL is refused") {
  CHECK(CheckEtcdUrl("http://[::1]/a/b"));
  for (const char* text : {"", "etcd:2379", "http://", "http://a:b", "https://a"})
    CHECK(CheckEtcdUrl(text).error().code == EINVAL);
}

TEST_CASE("a chunked answer gives the same lines however it is cut up") {
  const std::string_view wire =
      "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\nA\r\nc\n23456789\r\n0\r\n\r\n";
  for (size_t step = 1; step <= wire.size(); ++step) {
    etcd::HttpResponse response;
    for (size_t at = 0; at < wire.size(); at += step) REQUIRE(response.Feed(wire.substr(at, step)));
    REQUIRE(response.NextLine() == "abc");
    REQUIRE(response.NextLine() == "23456789");
    REQUIRE_FALSE(response.NextLine());
  }
}

}  // namespace
}  // namespace farheap::fabric::test
