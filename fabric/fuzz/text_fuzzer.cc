// URLs, and etcd's HTTP and JSON.

#include "fabric/discovery/etcd_reply.h"
#include "fabric/discovery/http_response.h"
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

  etcd::HttpResponse response;
  const size_t step = size % 13 + 1;
  for (size_t at = 0; at < size && response.Feed(text.substr(at, step)); at += step) {
    while (const std::optional<std::string> line = response.NextLine())
      static_cast<void>(etcd::ParseReply(*line));
  }
  return 0;
}

}  // namespace farheap::fabric::fuzz
