// URLs, and etcd's JSON.

#include "fabric/discovery/etcd_reply.h"
#include "fabric/discovery/etcd_settings.h"
#include "fabric/fuzz/input.h"
#include "fabric/url.h"

namespace farheap::fabric::fuzz {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  if (const Result<Url> url = ParseUrl(text)) {
    const Result<Url> again = ParseUrl(url->ToString());
    Require(again && *again == *url);
  }
  static_cast<void>(etcd::ParseReply(text));
  static_cast<void>(etcd::ParseError(text));
  static_cast<void>(etcd::Access::From({.url = std::string(text)}));
  return 0;
}

}  // namespace farheap::fabric::fuzz
