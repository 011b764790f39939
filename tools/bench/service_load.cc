// service_load redis|memcached SOCKET KEYS: stores values of 1,000 bytes, and prints "ready". Requests then
// go to the newest 40% of the keys, and one in twenty is a write. Every reply is checked. Each line of input
// is "SECONDS RATE", and its answer is the rate achieved and the median and 99th percentile in µs.
//
// Requests are due at fixed times, and each is timed from when it was due. With a RATE of 0 they are sent as
// fast as they are answered.

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <iostream>
#include <random>
#include <string>
#include <thread>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr size_t kBatch = 16;

class Client {
 public:
  Client(bool redis, const std::string& path) : redis_(redis), socket_(socket(AF_UNIX, SOCK_STREAM, 0)) {
    sockaddr_un address{.sun_family = AF_UNIX};
    path.copy(address.sun_path, sizeof address.sun_path - 1);
    // The server may have made its socket and not be listening yet.
    for (int tries = 0; connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0;
         ++tries) {
      if (tries == 1000) Fail("cannot connect");
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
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
    std::fprintf(stderr, "service_load: %s\n", what);
    std::exit(1);
  }

  bool redis_;
  int socket_;
  std::string requests_;
  std::string expected_;
};

void Serve(Client& client, size_t keys, double seconds, double rate) {
  static std::mt19937_64 random(1);
  const Clock::time_point start = Clock::now();
  const auto now = [&] { return Seconds(Clock::now() - start).count(); };
  std::vector<double> waits;
  while (now() < seconds) {
    const auto due = [&](size_t request) { return rate > 0 ? static_cast<double>(request) / rate : 0; };
    std::this_thread::sleep_for(Seconds(due(waits.size()) - now()));
    size_t count = 0;
    for (const double sent = now(); count < kBatch && due(waits.size() + count) <= sent; ++count)
      client.Add(keys - 1 - random() % (keys * 2 / 5), random() % 20 == 0);
    if (count > 0) client.Exchange();
    for (const double answered = now(); count > 0; --count) waits.push_back(answered - due(waits.size()));
  }
  const double achieved = static_cast<double>(waits.size()) / now();
  std::ranges::sort(waits);
  std::printf("%.0f %.0f %.0f\n", achieved, waits[waits.size() / 2] * 1e6,
              waits[waits.size() * 99 / 100] * 1e6);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  prctl(PR_SET_TIMERSLACK, 1);
  Client client(std::string(argv[1]) == "redis", argv[2]);
  const size_t keys = std::stoul(argv[3]);
  for (size_t key = 0; key < keys; ++key) {
    client.Add(key, true);
    if (key % kBatch == kBatch - 1 || key == keys - 1) client.Exchange();
  }
  std::puts("ready");
  for (double seconds = 0, rate = 0; std::fflush(stdout) == 0 && std::cin >> seconds >> rate;)
    Serve(client, keys, seconds, rate);
  return 0;
}
