#include "memserver/settings.h"

#include "common/base/format.h"
#include "common/net/metrics_endpoint.h"
#include "common/text/number.h"
#include "common/text/size.h"

namespace farheap::memserver {
namespace {

Result<uint64_t> ParseSlabsWorth(std::string_view text) {
  Result<uint64_t> bytes = ParseSize(text);
  if (bytes && *bytes < fabric::kSlabBytes) {
    return Error{Format("{} is less than one slab; give at least {}, such as 64M", FormatSize(*bytes),
                        FormatSize(fabric::kSlabBytes))};
  }
  return bytes;
}

// A setter that keeps text which `check` accepts.
Flags::Setter StoreChecked(std::string& target, Status (*check)(std::string_view)) {
  return [&target, check](std::string_view text) {
    target = text;
    return check(text);
  };
}

Status CheckNotEmpty(std::string_view path) {
  return path.empty() ? Status(Error{"it is empty; name a file"}) : Status();
}

}  // namespace

Flags DeclareFlags(Settings& settings) {
  Flags flags("memserver", "--listen URL [--listen URL]... --capacity SIZE [FLAG]...",
              "Lends this host's RAM to farheap jobs. SIGTERM moves their pages away, then exits.");
  flags.List("listen", "URL", "rdma://HOST[:PORT], tcp://HOST[:PORT] or shm:///PATH; port 0 picks a free one",
             [&settings](std::string_view text) -> Status {
               const Result<fabric::Url> url = fabric::ParseUrl(text);
               if (!url) return url.error();
               settings.listen.push_back(*url);
               return {};
             });
  flags.Value("capacity", "SIZE", "how much RAM to pin and lend",
              ParseInto(settings.capacity_bytes, ParseSlabsWorth));
  flags.Value("key-file", "FILE", "admit only clients that have this key",
              StoreChecked(settings.key_file, CheckNotEmpty));
  flags.Switch("insecure", "admit anybody who can reach a listener", settings.insecure);
  flags.Value("quota", "SIZE", "the most that one client may hold",
              ParseInto(settings.quota_bytes, ParseSlabsWorth));
  flags.Value("grace", "SECONDS", "keep a disconnected client's pages this long (default 120)",
              ParseInto(settings.grace, ParseSeconds));
  flags.Value("metrics", "HOST:PORT", "serve Prometheus metrics at /metrics",
              StoreChecked(settings.metrics, MetricsEndpoint::CheckAddress));
  fabric::AddEtcdFlags(flags, settings.etcd, "be listed in etcd at http[s]://HOST[:PORT][,...][/PREFIX]");
  flags.Value("advertise", "URL", "be listed by this URL, in place of the first listener's",
              ParseInto(settings.advertise, fabric::ParseUrl));
  // Handled before parsing, since it needs none of the required flags.
  flags.Switch("version", "print the version", [](bool /*given*/) {});
  flags.Require("listen");
  flags.Require("capacity");
  flags.Example("try it on this host", "memserver --listen tcp://127.0.0.1 --capacity 1G");
  flags.Example("lend 64 GiB over RDMA",
                "memserver --listen rdma://10.0.0.5 --capacity 64G --key-file /etc/farheap/key");
  flags.Example("be found through etcd",
                "memserver --listen tcp://10.0.0.5 --capacity 8G --key-file key --etcd http://10.0.0.2:2379");
  return flags;
}

}  // namespace farheap::memserver
