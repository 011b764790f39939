#pragma once

#include <string>

#include "common/base/clock.h"
#include "common/base/result.h"
#include "fabric/discovery/etcd_settings.h"

namespace farheap::fabric::etcd {

struct HttpRequest {
  std::string url;
  std::string body;
  std::string authorization;
  // For the first line of the answer.
  Duration timeout{};
  // If not zero, the answer is a stream, and the request ends after this many lines or after 15 s.
  size_t lines = 0;
  // The request fails with ECANCELED as soon as this is readable.
  int cancel_fd = -1;
};

struct HttpAnswer {
  long status = 0;
  std::string body;
  std::string local_host;  // The address from which the request went.
};

// Posts JSON, with the certificates of `tls` and through no proxy.
Result<HttpAnswer> Post(const HttpRequest& request, const EtcdSettings& tls);

}  // namespace farheap::fabric::etcd
