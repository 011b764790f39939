#include "fabric/discovery/membership.h"

#include <csignal>
#include <mutex>

#include "common/net/address.h"
#include "common/net/socket.h"
#include "tests/catch.h"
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

// FARHEAP_TEST_ETCD names the directory of another etcd and etcdctl than Debian's.
std::string Program(const std::string& name) {
  const char* directory = std::getenv("FARHEAP_TEST_ETCD");
  return std::string(directory != nullptr ? directory : "/usr/bin") + "/" + name;
}

class Etcd {
 public:
  // With no memory of an earlier start.
  void Start(const std::vector<std::string>& flags = {}) {
    if (access(Program("etcd").c_str(), X_OK) != 0) {
      std::puts("etcd is not installed");
      std::exit(77);
    }
    const std::string peers = FreeLoopbackUrl();
    data_.emplace();
    std::vector<std::string> command{Program("etcd"),
                                     "--data-dir=" + data_->Path("etcd"),
                                     "--listen-client-urls=" + url_,
                                     "--advertise-client-urls=" + url_,
                                     "--listen-peer-urls=" + peers,
                                     "--initial-advertise-peer-urls=" + peers,
                                     "--initial-cluster=default=" + peers};
    command.insert(command.end(), flags.begin(), flags.end());
    REQUIRE(
        process_.emplace(command).WaitForOutput(url_.starts_with("https") ? "serving client" : "serving "));
    if (flags.empty()) WaitUntil([&] { return static_cast<bool>(ListServers({url_})); });
  }

  void Control(std::vector<std::string> words) const {
    words.insert(words.begin(), {Program("etcdctl"), "--endpoints=" + url_});
    Process process(words);
    const int status = process.Wait();
    INFO(process.Output());
    REQUIRE(status == 0);
  }

  void UseHttps() { url_.insert(4, "s"); }
  void Kill() { process_.reset(); }
  const std::string& url() const { return url_; }

 private:
  std::string url_ = FreeLoopbackUrl();
  std::optional<ScratchDirectory> data_;
  std::optional<Process> process_;
};

class Observer {
 public:
  explicit Observer(const EtcdSettings& settings) {
    Result<std::unique_ptr<EtcdTask>> task =
        WatchServers(settings, std::nullopt, [this](std::vector<Url> servers) {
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
  Observer observer({etcd.url()});
  Observer other({etcd.url() + "/other"});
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
  CHECK_THAT(ListServers({etcd.url()}).error().message,
             ContainsSubstring("cannot reach etcd at " + etcd.url()));
  const Memserver early(Scheme::kTcp, {"--etcd", etcd.url()});
  etcd.Start();
  Observer observer({etcd.url()});
  WaitUntil([&] { return observer.Sees({early.url()}); });

  etcd.Kill();
  const Memserver late(Scheme::kTcp, {"--etcd", etcd.url()});
  CHECK(observer.Sees({early.url()}));
  CHECK(early.Query().capacity_bytes > 0);
  etcd.Start();
  WaitUntil([&] { return observer.Sees({early.url(), late.url()}); });
}

TEST_CASE("a server on every address is not listed by loopback, unless the host has no other address") {
  Etcd etcd;
  etcd.Start();
  Observer observer({etcd.url()});
  const auto listed = RegisterServer(
      {etcd.url()},
      {*ParseUrl("shm:///unused"), *ParseUrl("tcp://127.0.0.1:8"), *ParseUrl("tcp://0.0.0.0:9")});
  REQUIRE(listed);
  const std::optional<Address> outward = FirstOutwardAddress(AF_INET);
  WaitUntil([&] { return observer.Sees({{Scheme::kTcp, outward ? outward->Host() : "127.0.0.1", 9}}); });
}

TEST_CASE("a key that is deleted is written again, through whichever endpoint answers") {
  Etcd etcd;
  etcd.Start();
  const EtcdSettings settings{FreeLoopbackUrl() + ", " + etcd.url() + "/a,b"};
  const Memserver server(Scheme::kTcp, {"--etcd", settings.url, "--advertise=rdma://donor.test"});
  const auto listed = [&] { return *ListServers(settings) == std::vector{*ParseUrl("rdma://donor.test")}; };
  WaitUntil(listed);
  etcd.Control({"del", "--prefix", "/a,b/"});
  WaitUntil(listed);
}

TEST_CASE("a login is used, and a missing or wrong one is named") {
  Etcd etcd;
  etcd.Start();
  etcd.Control({"user", "add", "root:a \"b\" c"});
  etcd.Control({"user", "grant-role", "root", "root"});
  etcd.Control({"auth", "enable"});
  const ScratchDirectory scratch;
  const EtcdSettings right{.url = etcd.url(),
                           .user = "root",
                           .password_file = scratch.Write("right",
                                                          "\xef\xbb\xbf"
                                                          "a \"b\" c\r\n")};
  Observer observer(right);
  const Memserver server(
      Scheme::kTcp, {"--etcd", etcd.url(), "--etcd-user=root", "--etcd-password-file", right.password_file});
  WaitUntil([&] { return observer.Sees({server.url()}); });
  for (const EtcdSettings& wrong :
       {EtcdSettings{etcd.url()},
        {.url = etcd.url(), .user = "root", .password_file = scratch.Write("wrong", "x")}}) {
    const Error error = ListServers(wrong).error();
    CHECK(error.code == EACCES);
    CHECK_THAT(error.message, ContainsSubstring("--etcd-user"));
  }
}

TEST_CASE("over TLS each side checks the other's certificate") {
  const ScratchDirectory scratch;
  const std::string certificate = scratch.Path("certificate");
  const std::string key = scratch.Path("key");
  REQUIRE(Process({"openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc", "-subj", "/O=test", "-addext",
                   "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate})
              .Wait() == 0);
  Etcd etcd;
  etcd.UseHttps();
  etcd.Start({"--cert-file=" + certificate, "--key-file=" + key, "--trusted-ca-file=" + certificate,
              "--client-cert-auth"});
  Observer observer({etcd.url(), certificate, certificate, key});
  const Memserver server(Scheme::kTcp, {"--etcd", etcd.url(), "--etcd-cacert", certificate, "--etcd-cert",
                                        certificate, "--etcd-key", key});
  WaitUntil([&] { return observer.Sees({server.url()}); });
  CHECK_FALSE(ListServers({etcd.url(), certificate}));
  CHECK_THAT(ListServers({etcd.url(), "", certificate, key}).error().message,
             ContainsSubstring("certificate"));
}

TEST_CASE("an etcd without its JSON gateway is told from one that is down") {
  Etcd etcd;
  etcd.Start({"--enable-grpc-gateway=false"});
  CHECK_THAT(ListServers({etcd.url()}).error().message, ContainsSubstring("enable-grpc-gateway"));
}

TEST_CASE("a malformed etcd URL is refused") {
  CHECK(etcd::Access::From({"http://[::1]/a/b"})->prefix == "/a/b/servers/");
  for (const char* text :
       {"", "etcd:2379", "http", "http://", "http://a:b", "ftp://a", "http://a/x,http://b/y", "http://u:p@a"})
    CHECK(etcd::Access::From({text}).error().code == EINVAL);
}

}  // namespace
}  // namespace farheap::fabric::test
