#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "common/base/result.h"
#include "common/os/fd.h"
#include "fabric/rdma/verbs_setup.h"
#include "fabric/url.h"
#include "memserver/sessions/peer_link.h"

namespace farheap::memserver {

class Listener {
 public:
  // How clients are restricted.
  enum class Guard : uint8_t {
    kLocality,  // Only TCP on loopback is allowed, and a socket file has the permissions of the umask.
    kNone,      // Anybody may connect, though a key may then be asked for.
  };

  static Result<std::unique_ptr<Listener>> Open(const fabric::Url& url, Guard guard);
  // Takes over a listening unix socket, and admits only this process's user.
  static std::unique_ptr<Listener> ForOwnUser(Fd socket);

  virtual ~Listener() = default;

  // Readable when somebody waits.
  virtual int fd() const = 0;
  // Null if nobody is to be admitted now. Fails with ENXIO if it has stopped listening.
  virtual Result<std::unique_ptr<PeerLink>> Accept() = 0;
  // Listens again, if it has stopped. False if that is not possible yet.
  virtual bool Restore() { return true; }
  virtual std::vector<fabric::VerbsListener::Device> RdmaDevices() const { return {}; }
  // With the port that is really in use.
  const fabric::Url& url() const { return url_; }

 protected:
  explicit Listener(fabric::Url url) : url_(std::move(url)) {}

 private:
  fabric::Url url_;
};

}  // namespace farheap::memserver
