// skewed_load redis|memcached NATIVE PAGED SECONDS: stores 300,000 values of 1,000 bytes in the servers at
// two sockets, and then reads them with Zipf's law of exponent 1.2, sixteen requests at a time. Every
// twentieth request is a write. NATIVE gets a tenth of each second and PAGED the rest, so that a change in
// the machine's speed affects both. Prints their two rates each second.

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <cstdio>
#include <random>
#include <string>

namespace {

constexpr size_t kKeys = 300'000;
constexpr size_t kBatch = 16;

class Client {
 public:
  Client(bool redis, const std::string& path) : redis_(redis), socket_(socket(AF_UNIX, SOCK_STREAM, 0)) {
    sockaddr_un address{.sun_family = AF_UNIX};
    path.copy(address.sun_path, sizeof address.sun_path - 1);
    if (connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
      Fail("cannot connect");
  }

  void Add(size_t number, bool write) {
    const std::string key = std::to_string(1'000'000 + number);
    std::string value;
    while (value.size() < 1000) value += "key" + key;
    if (write) {
      requests_ +=
          redis_ ? "*3\r\n$3\r\nSET\r\n$7\r\n" + key + "\r\n$1000\r\n" : "set " + key + " 0 0 1000\r\n";
      requests_ += value + "\r\n";
      expected_ += redis_ ? "+OK\r\n" : "STORED\r\n";
    } else {
      requests_ += "get " + key + "\r\n";
      expected_ +=
          redis_ ? "$1000\r\n" + value + "\r\n" : "VALUE " + key + " 0 1000\r\n" + value + "\r\nEND\r\n";
    }
  }

  void Exchange() {
    std::string replies(expected_.size(), 0);
    if (write(socket_, requests_.data(), requests_.size()) != std::ssize(requests_) ||
        recv(socket_, replies.data(), replies.size(), MSG_WAITALL) != std::ssize(replies) ||
        replies != expected_)
      Fail("a reply is wrong");
    requests_.clear();
    expected_.clear();
  }

 private:
  [[noreturn]] static void Fail(const char* what) {
    std::fprintf(stderr, "skewed_load: %s\n", what);
    std::exit(1);
  }

  bool redis_;
  int socket_;
  std::string requests_;
  std::string expected_;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const bool redis = std::string(argv[1]) == "redis";
  Client native(redis, argv[2]);
  Client paged(redis, argv[3]);
  std::vector<double> weights(kKeys);
  for (size_t key = 0; key < kKeys; ++key) {
    weights[key] = std::pow(key + 1, -1.2);
    for (Client* client : {&native, &paged}) {
      client->Add(key, true);
      if (key % kBatch == kBatch - 1) client->Exchange();
    }
  }
  std::mt19937_64 random(1);
  std::discrete_distribution<size_t> zipf(weights.begin(), weights.end());
  const auto rate = [&](Client& client, double seconds) {
    const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
    size_t done = 0;
    for (; std::chrono::steady_clock::now() < end; done += kBatch) {
      // The factor scatters the hot keys over the heap.
      for (size_t i = 0; i < kBatch; ++i) client.Add(zipf(random) * 7919 % kKeys, random() % 20 == 0);
      client.Exchange();
    }
    return static_cast<double>(done) / seconds;
  };
  for (int second = std::stoi(argv[4]); second > 0; --second) {
    const double native_rate = rate(native, 0.1);
    std::printf("%.0f %.0f\n", native_rate, rate(paged, 0.9));
    std::fflush(stdout);
  }
  return 0;
}
