#include "pager/daemon/settings.h"

#include <charconv>

#include "client/store_flags.h"
#include "common/net/metrics_endpoint.h"
#include "common/text/number.h"
#include "common/text/size.h"
#include "common/text/text.h"

namespace farheap {

namespace {

// `typed` says whether the user has named a flag just now.
Status CheckTerms(const BudgetTerms& terms, const std::function<bool(std::string_view)>& typed) {
  if (terms.shares()) return {};
  if (typed("weight"))
    return Error{"--weight has no effect on a budget that is not shared; add --pool, or use --local auto",
                 EINVAL};
  if (terms.max_stall == 0 && typed("min"))
    return Error{"--min has no effect on a fixed budget; add --pool or --max-stall", EINVAL};
  if (terms.max_stall > 0 && terms.budget.kind == BudgetSetting::Kind::kFixed &&
      terms.min_bytes > terms.budget.bytes)
    return Error{Format("--min is {}, which is more than the {} of --local; lower it",
                        FormatSize(terms.min_bytes), FormatSize(terms.budget.bytes)),
                 EINVAL};
  return {};
}

Error LocalAndPool() { return {"--local and --pool both set the budget; give only one", EINVAL}; }

}  // namespace

void AddBudgetFlags(Flags& flags, BudgetTerms& terms) {
  flags.Value("local", "SIZE", "memory that may stay local: a size, a share such as 50%, or auto",
              ParseInto(terms.budget, ParseBudget));
  flags.Value("pool", "NAME", "in place of --local, take a moving share of this pool of the host service",
              [&terms](std::string_view text) {
                terms.pool = Trim(text);
                return CheckPoolName(terms.pool);
              });
  flags.Value("max-stall", "PERCENT",
              "take cold memory while faults hold the job up for less than this share of the time, or off",
              ParseInto(terms.max_stall, [](std::string_view text) -> Result<double> {
                if (Lowercase(Trim(text)) == "off") return 0.0;
                Result<double> share = ParsePercentage(text);
                if (share && *share < 0.01 && text.find('%') == std::string_view::npos)
                  return Error{"it may be a fraction or a percentage; write it with a sign, like 5%", EINVAL};
                return share;
              }));
  flags.Value("min", "SIZE", "the least that a pool or --max-stall leaves the job (default: 4M)",
              ParseInto(terms.min_bytes, ParseSize));
  flags.Value(
      "weight", "N", "how much the job's stalls count in its pool (default: 1)",
      ParseInto(terms.weight, [](std::string_view text) { return ParseCount(text, 1, kMostWeight); }));
}

Result<BudgetTerms> ChangeTerms(BudgetTerms terms, std::span<const std::string> words) {
  Flags flags("farheap resize", "", "");
  AddBudgetFlags(flags, terms);
  if (const Status parsed = flags.Parse(words); !parsed) return parsed.error();
  if (flags.Given("local") && flags.Given("pool")) return LocalAndPool();
  if (flags.Given("local")) terms.pool.clear();
  if (flags.Given("local") && words.size() == 1) terms.max_stall = 0;
  const Status checked = CheckTerms(terms, [&](std::string_view name) { return flags.Given(name); });
  if (!checked) return checked.error();
  return terms;
}

void AddJobFlags(Flags& flags, JobSettings& settings) {
  AddBudgetFlags(flags, settings);
  flags.Path("host", "PATH", "the host service's socket (default: /run/farheap/host)",
             StoreInto(settings.host));
  AddStoreFlags(flags, settings.store);
  flags.Switch("assume-no-pinning",
               "run on Linux before 6.8: the command does no direct I/O, pins no pages, and makes its "
               "mapping calls through libc",
               settings.assume_no_pinning);
  flags.Switch("assume-no-refused-facilities",
               "evict without first looking for kernel TLS, direct I/O that does not pin, pagemap and KSM",
               settings.assume_no_refused_facilities);
  flags.Switch("preload-only", "page only what the preload sees, and never trace a process",
               settings.preload_only);
  flags.Switch("misses-only", "never read which pages are in use, and learn from misses alone",
               settings.misses_only);
  flags.Switch("fetch-before-dump",
               "bring a process's pages home before it dumps core (default); with =false it leaves no dump",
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

Result<std::vector<std::string>> CheckJobFlags(const Flags& flags, JobSettings& settings) {
  std::vector<std::string> words = flags.effective();
  if (!flags.Given("local") && !flags.Given("pool"))
    return Error{"--local is missing; give --local SIZE or set FARHEAP_LOCAL, or give --pool NAME", EINVAL};
  if (flags.Given("local") && flags.Given("pool")) {
    // A flag overrides the other's variable.
    if (flags.FromVariable("local") == flags.FromVariable("pool")) return LocalAndPool();
    const std::string unused = flags.FromVariable("local") ? "--local=" : "--pool=";
    std::erase_if(words, [&](const std::string& word) { return word.starts_with(unused); });
    if (flags.FromVariable("pool")) settings.pool.clear();
  }
  const auto typed = [&](std::string_view name) { return flags.Given(name) && !flags.FromVariable(name); };
  if (const Status checked = CheckTerms(settings, typed); !checked) return checked.error();
  const auto drop = [&](std::string_view start) {
    std::erase_if(words, [&](const std::string& word) { return word.starts_with(start); });
  };
  if (!settings.shares()) drop("--weight=");
  if (!settings.shares() && settings.max_stall == 0) drop("--min=");
  return words;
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
