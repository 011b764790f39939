#pragma once

#include <string>
#include <utility>

#include "common/base/result.h"
#include "common/os/fd.h"
#include "fabric/url.h"

namespace farheap::fabric {

// A memserver on this host for one owner, which grows on demand and pins nothing. It is no child of
// the caller, and ends when this object is gone from every process that holds it, however they end.
class PrivateServer {
 public:
  // The descriptors on which `memserver --private` finds its listening socket and its owner.
  static constexpr int kListenerFd = 3;
  static constexpr int kLifelineFd = 4;

  // An empty `program` means the `memserver` that is next to this one.
  static Result<PrivateServer> Start(std::string program);

  // Connect with no key. Only this user may.
  const Url& url() const { return url_; }

 private:
  PrivateServer(Url url, Fd lifeline) : url_(std::move(url)), lifeline_(std::move(lifeline)) {}

  Url url_;
  Fd lifeline_;
};

}  // namespace farheap::fabric
