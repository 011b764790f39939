#include "client/store_flags.h"

#include "common/net/address.h"
#include "common/text/number.h"
#include "common/text/text.h"
#include "fabric/url.h"

namespace farheap {

void AddServerFlags(Flags& flags, StoreSettings& settings) {
  flags.List("server", "URL", "a memory server: rdma://HOST[:PORT], tcp://HOST[:PORT] or shm:///PATH",
             [&settings](std::string_view text) -> Status {
               if (const auto url = fabric::ParseUrl(text); !url) return url.error();
               settings.servers.emplace_back(text);
               return {};
             });
  fabric::AddEtcdFlags(flags, settings.etcd,
                       "also use the servers listed at http[s]://HOST[:PORT][,...][/PREFIX]");
  AddConnectFlags(flags, settings);
}

void AddConnectFlags(Flags& flags, StoreSettings& settings) {
  flags.Path("key-file", "FILE", "the key that the servers were started with", StoreInto(settings.key_file));
  flags.Value("traffic-class", "BYTE", "the IP traffic class, four times the DSCP: 104 is DSCP 26",
              ParseInto(settings.traffic_class,
                        [](std::string_view text) { return ParseCount(text, 0, UINT8_MAX); }));
  flags.Value("source-address", "IP", "connect from this local address, which also picks the RDMA device",
              ParseInto(settings.source_address, ParseIpAddress));
}

void AddStoreFlags(Flags& flags, StoreSettings& settings, bool for_swap) {
  AddServerFlags(flags, settings);
  flags.Value("redundancy", "MODE",
              for_swap ? "none, copies=N, or K+M for Reed-Solomon, such as 4+2"
                       : "none (the default), copies=N, or K+M for Reed-Solomon, such as 4+2",
              ParseInto(settings.redundancy,
                        [](std::string_view text) { return Redundancy::Parse(Lowercase(Trim(text))); }));
  flags.Switch("encrypt", "encrypt pages even if they stay in this host's RAM", settings.encrypt);
  flags.Switch("no-encrypt",
               for_swap ? "send pages to servers in clear text"
                        : "send pages to servers and to --spill-dir in clear text",
               settings.no_encrypt);
  flags.Opposites("encrypt", "no-encrypt");
  flags.Path("spill-dir", "DIR",
             for_swap ? "" : "keep pages in an unlinked file here while the servers are full",
             StoreInto(settings.spill_dir));
  flags.Value("patience", "SECONDS",
              "how long a broken connection is retried (default: while the server may keep the pages)",
              ParseInto(settings.patience, ParseSeconds));
}

}  // namespace farheap
