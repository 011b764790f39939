#include "tests/store/proxy.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <stdexcept>
#include <vector>

namespace farheap::testing {
namespace {

constexpr std::chrono::milliseconds kGlance{10};

sockaddr_in Loopback(uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

bool Ready(const Fd& socket, short event) {
  pollfd wanted{.fd = socket.get(), .events = event};
  return poll(&wanted, 1, kGlance.count()) > 0;
}

}  // namespace

struct Proxy::Pair {
  ~Pair() {
    requests.join();
    replies.join();
  }

  Fd client;
  Fd server;
  std::atomic<bool> ended = false;
  std::thread requests;
  std::thread replies;
};

Proxy::Proxy() : listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address = Loopback(0);
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(listener_.get(), generic, size) != 0 || listen(listener_.get(), 64) != 0 ||
      getsockname(listener_.get(), generic, &size) != 0) {
    throw std::runtime_error("the proxy cannot listen");
  }
  port_ = ntohs(address.sin_port);
  acceptor_ = std::thread([this] { Accept(); });
}

Proxy::~Proxy() {
  stopping_ = true;
  acceptor_.join();
}

void Proxy::Accept() {
  std::list<Pair> pairs;
  while (!stopping_) {
    pairs.remove_if([](const Pair& pair) { return pair.ended.load(); });
    if (!Ready(listener_, POLLIN)) continue;
    Fd client(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    Fd server(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const sockaddr_in target = Loopback(target_);
    if (link_ == Link::kCut || target.sin_port == 0 ||
        connect(server.get(), reinterpret_cast<const sockaddr*>(&target), sizeof target) != 0) {
      continue;
    }
    const int on = 1;
    for (const int fd : {client.get(), server.get()})
      setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    Pair& pair = pairs.emplace_back();
    pair.client = std::move(client);
    pair.server = std::move(server);
    pair.requests = std::thread([this, &pair] { Carry(pair, false); });
    pair.replies = std::thread([this, &pair] { Carry(pair, true); });
  }
}

void Proxy::Carry(Pair& pair, bool replies) {
  const Fd& from = replies ? pair.server : pair.client;
  const Fd& to = replies ? pair.client : pair.server;
  std::vector<char> buffer(size_t{1} << 20);
  ssize_t filled = 0;
  ssize_t sent = 0;
  size_t total = 0;
  while (!stopping_ && !pair.ended && link_ != Link::kCut) {
    if (link_ == Link::kSilent) {
      std::this_thread::sleep_for(kGlance);
    } else if (sent < filled) {
      const ssize_t count = send(to.get(), buffer.data() + sent, filled - sent, MSG_NOSIGNAL | MSG_DONTWAIT);
      if (count < 0 && errno != EAGAIN) break;
      if (count < 0) Ready(to, POLLOUT);
      sent += std::max<ssize_t>(count, 0);
    } else if (Ready(from, POLLIN)) {
      if (replies) std::this_thread::sleep_for(delay_.load());
      filled = recv(from.get(), buffer.data(), buffer.size(), 0);
      sent = 0;
      if (filled <= 0) break;
      total += filled;
      if (replies && reply_limit_ != 0 && total > reply_limit_) break;
    }
  }
  shutdown(to.get(), SHUT_RDWR);
  pair.ended = true;
}

}  // namespace farheap::testing
