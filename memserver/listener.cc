#include "memserver/listener.h"

#include <sys/stat.h>

#include "common/base/log.h"
#include "common/net/socket.h"
#include "common/text/text.h"

namespace farheap::memserver {
namespace {

using fabric::Scheme;
using fabric::Url;
using ListenerResult = Result<std::unique_ptr<Listener>>;

class SocketListener final : public Listener {
 public:
  SocketListener(Url url, Fd socket) : Listener(std::move(url)), socket_(std::move(socket)) {}
  ~SocketListener() override {
    if (has_file()) unlink(url().path.c_str());
  }

  int fd() const override { return socket_.get(); }

  Result<std::unique_ptr<PeerLink>> Accept() override {
    Fd socket(accept4(fd(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket) {
      if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) return SystemReason();
      return std::unique_ptr<PeerLink>();
    }
    if (url().scheme == Scheme::kTcp) return MakeTcpLink(std::move(socket));
    // An abstract socket has no permissions of its own.
    const std::optional<ucred> peer = PeerOf(socket.get());
    if (!has_file() && (!peer || peer->uid != geteuid())) return std::unique_ptr<PeerLink>();
    return MakeShmLink(std::move(socket));
  }

 private:
  bool has_file() const { return !url().path.empty(); }

  Fd socket_;
};

class RdmaListener final : public Listener {
 public:
  RdmaListener(Url url, fabric::VerbsListener listener)
      : Listener(std::move(url)), listener_(std::move(listener)) {}

  int fd() const override { return listener_.fd(); }

  Result<std::unique_ptr<PeerLink>> Accept() override {
    Result<std::unique_ptr<fabric::VerbsChannel>> channel = listener_.Accept();
    if (!channel) return channel.error();
    return *channel ? MakeVerbsLink(std::move(*channel)) : nullptr;
  }

  bool Restore() override {
    if (!listener_.bound() && listener_.Bind()) Log("listening on " + url().ToString() + " again");
    return listener_.bound();
  }

  std::vector<fabric::VerbsListener::Device> RdmaDevices() const override { return listener_.Devices(); }

 private:
  fabric::VerbsListener listener_;
};

// A killed server leaves its socket file behind.
bool IsAbandonedSocket(const std::string& path) {
  struct stat facts{};
  if (lstat(path.c_str(), &facts) != 0 || !S_ISSOCK(facts.st_mode)) return false;
  const Result<Fd> probe = ConnectUnix(path, Clock::now());
  return !probe && probe.error().code == ECONNREFUSED;
}

ListenerResult OpenUnix(const Url& url, Listener::Guard guard) {
  if (IsAbandonedSocket(url.path)) unlink(url.path.c_str());
  Result<Fd> socket = ListenUnix(url.path);
  if (!socket) return socket.error();
  if (guard != Listener::Guard::kLocality) chmod(url.path.c_str(), DEFFILEMODE);
  return {std::make_unique<SocketListener>(url, std::move(*socket))};
}

ListenerResult OpenAt(Url url, const Address& address) {
  if (url.scheme == Scheme::kRdma) {
    Result<fabric::VerbsListener> listener = fabric::VerbsListener::Listen(address);
    if (!listener) return listener.error();
    url.port = listener->address().Port();
    return {std::make_unique<RdmaListener>(url, std::move(*listener))};
  }
  Result<Fd> socket = ListenTcp(address);
  if (!socket) return socket.error();
  const Result<Address> bound = Address::OfSocket(socket->get());
  if (!bound) return bound.error();
  url.port = bound->Port();
  return {std::make_unique<SocketListener>(url, std::move(*socket))};
}

ListenerResult OpenNetwork(const Url& url, Listener::Guard guard) {
  const Result<std::vector<Address>> addresses = LookUp(url.host, url.port);
  if (!addresses) return addresses.error();
  Error failure;
  for (const Address& address : *addresses) {
    // RDMA takes a loopback address to mean every device.
    if (guard == Listener::Guard::kLocality && (url.scheme == Scheme::kRdma || !address.IsLoopback())) {
      return Error{
          "other hosts could use this server without a key; give --key-file FILE, or --insecure on a network "
          "that you trust"};
    }
    ListenerResult listener = OpenAt(url, address);
    if (listener || listener.error().code == EADDRINUSE) return listener;
    failure = listener.error();
  }
  return failure;
}

std::string CureFor(const Url& url, int code) {
  if (url.scheme == Scheme::kShm) {
    return code == EADDRINUSE ? "stop what listens there or remove the file, or choose another path"
                              : "choose a path in a directory that exists and that you can write";
  }
  if (code == EADDRINUSE) return "stop what listens there, or choose another port";
  if (code == EACCES) return "choose a port above 1023";
  return "give an address that 'ip address' lists";
}

}  // namespace

ListenerResult Listener::Open(const Url& url, Guard guard) {
  ListenerResult listener = url.scheme == Scheme::kShm ? OpenUnix(url, guard) : OpenNetwork(url, guard);
  if (listener) return listener;
  Error error = listener.error();
  if (error.message.find("; ") == std::string::npos) error.message += "; " + CureFor(url, error.code);
  return FormatError(error.code, "cannot listen on {}: {}", url.ToString(), error.message);
}

std::unique_ptr<Listener> Listener::ForOwnUser(Fd socket) {
  return std::make_unique<SocketListener>(Url{.scheme = Scheme::kShm}, std::move(socket));
}

}  // namespace farheap::memserver
