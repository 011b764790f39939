#include "swap/listener.h"

#include <sys/socket.h>
#include <unistd.h>

#include "common/base/page.h"
#include "common/net/socket.h"
#include "common/text/text.h"

namespace farheap::swap {

NbdListener::~NbdListener() {
  if (struct stat now{}; socket_ && lstat(path_.c_str(), &now) == 0 && now.st_ino == file_.st_ino)
    unlink(path_.c_str());
}

Status NbdListener::Open(const std::string& path) {
  const std::string step = "cannot listen on " + Quoted(path);
  if (lstat(path.c_str(), &file_) == 0) {
    if (!S_ISSOCK(file_.st_mode))
      return Error{step + ": it exists, and is not a socket; give another --socket"};
    const Result<Fd> other = ConnectUnix(path, Time());
    if (other || other.error().code != ECONNREFUSED)
      return Error{step + ": it is in use; give another --socket"};
    unlink(path.c_str());
  }
  const mode_t mask = umask(0177);
  Result<Fd> socket = ListenUnix(path, 64);
  umask(mask);
  if (!socket) return SystemError(step, socket.error().code, "give --socket a path in a writable directory");
  path_ = path;
  socket_ = std::move(*socket);
  lstat(path.c_str(), &file_);
  return {};
}

Fd NbdListener::Accept() const {
  Fd caller(accept4(fd(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  const std::optional<ucred> peer = PeerOf(caller.get());
  if (!peer || (peer->uid != 0 && peer->uid != geteuid())) return {};
  // The answers to many long reads then fit at once.
  const int bytes = 2 * kMiB;
  setsockopt(caller.get(), SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes);
  return caller;
}

}  // namespace farheap::swap
