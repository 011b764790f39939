#include "pager/daemon/settings.h"

#include <charconv>

#include "client/store_flags.h"
#include "common/net/metrics_endpoint.h"

namespace farheap {

void AddJobFlags(Flags& flags, JobSettings& settings) {
  flags.Value("local", "SIZE", "memory that may stay local: a size, a share such as 50%, or auto",
              ParseInto(settings.budget, ParseBudget));
  flags.Require("local");
  AddStoreFlags(flags, settings.store);
  flags.Switch("assume-no-pinning",
               "run on Linux before 6.8: the command does no direct I/O and pins no pages",
               settings.assume_no_pinning);
  flags.Switch("preload-only", "page only what the preload sees, and never trace a process",
               settings.preload_only);
  flags.Switch("fetch-before-dump",
               "bring a process's pages home before it dumps core, where they would show as zeros",
               settings.fetch_before_dump);
  flags.Path("stats", "FILE", "write the job's statistics here, as JSON, when it ends",
             StoreInto(settings.stats_file));
  flags.Path("log", "FILE", "append farheap's messages here instead of to stderr",
             StoreInto(settings.log_file));
  flags.Value("metrics", "HOST:PORT", "serve the job's Prometheus metrics here",
              [&settings](std::string_view text) {
                settings.metrics_address = text;
                return MetricsEndpoint::CheckAddress(text);
              });
}

std::string PackFlags(std::span<const std::string> words) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string packed;
  for (const std::string& word : words) {
    packed += ',';
    for (const char c : word) {
      const auto byte = static_cast<unsigned char>(c);
      if (byte > ' ' && byte <= '~' && c != '%' && c != ',') {
        packed += c;
      } else {
        packed += {'%', kDigits[byte >> 4U], kDigits[byte & 15U]};
      }
    }
  }
  return packed;
}

std::vector<std::string> UnpackFlags(std::string_view packed) {
  std::vector<std::string> words;
  for (size_t i = packed.find(','); i < packed.size(); ++i) {
    if (packed[i] == ',') {
      words.emplace_back();
    } else if (packed[i] == '%' && i + 2 < packed.size()) {
      unsigned char byte = 0;
      std::from_chars(&packed[i + 1], &packed[i + 1] + 2, byte, 16);
      words.back() += static_cast<char>(byte);
      i += 2;
    } else {
      words.back() += packed[i];
    }
  }
  return words;
}

}  // namespace farheap
