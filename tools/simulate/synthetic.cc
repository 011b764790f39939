#include "tools/simulate/synthetic.h"

#include <array>
#include <cstdint>

#include "cli/bench/pattern.h"

namespace farheap::simulate {
namespace {

using bench::Mix;
using bench::Pattern;

constexpr Pattern kZipf{.order = Pattern::Order::kZipf};

template <typename PageAt>
Trace Generate(size_t pages, uint64_t count, PageAt page_at, Kind kind = Kind::kRead) {
  Trace trace;
  for (size_t page = 0; page < pages; ++page) trace.Add(page, Kind::kWrite);
  trace.warm_up = pages + count;
  for (uint64_t i = 0; i < 2 * count; ++i) trace.Add(page_at(i) % pages, kind);
  return trace;
}

Trace Shifting(size_t pages, uint64_t phase_length) {
  return Generate(pages, 4 * phase_length, [=](uint64_t i) {
    const uint64_t phase = i / phase_length;
    if (Mix(~i) % 10 == 0) return Mix(i);
    return (phase * (pages / 8) + Mix(i) % (pages / 8)) * 2654435761U;
  });
}

Trace Interleaved(size_t pages) {
  static constexpr std::array<int64_t, 6> kStrides = {1, 1, -1, 2, -3, 7};
  std::array<uint64_t, kStrides.size()> at{};
  for (size_t stream = 0; stream < at.size(); ++stream) at[stream] = Mix(stream);
  return Generate(pages, 4 * pages, [&at](uint64_t i) {
    const size_t stream = Mix(i) % at.size();
    return at[stream] += static_cast<uint64_t>(kStrides[stream]);
  });
}

}  // namespace

Result<Trace> Synthesize(std::string_view name, size_t pages) {
  if (name == "zipf-scan") {
    return Generate(pages, 10 * pages,
                    [=](uint64_t i) { return i % 5 == 0 ? i / 5 : kZipf.PageAt(i, pages); });
  }
  if (name == "shifting") return Shifting(pages, 16 * pages);
  if (name == "shifting-fast") return Shifting(pages, 4 * pages);
  if (name == "shifting-zipf") {
    return Generate(pages, 16 * pages,
                    [=](uint64_t i) { return kZipf.PageAt(i, pages) + Mix(i / (4 * pages)); });
  }
  if (name == "loop") return Generate(pages, 10 * pages, [](uint64_t i) { return i; });
  if (name == "small-loop") return Generate(pages, 2 * pages, [=](uint64_t i) { return i % (pages / 5); });
  if (name == "backward") return Generate(pages, 4 * pages, [](uint64_t i) { return ~i; });
  if (name == "interleaved") return Interleaved(pages);
  if (name == "merge") {
    return Generate(pages, 4 * pages,
                    [=](uint64_t i) { return i % 16 * (pages / 16) + i / 16 % (pages / 16); });
  }
  if (name == "records") {
    return Generate(pages, 8 * pages, [](uint64_t i) { return Mix(i / 4) * 4 + ((i ^ Mix(~(i / 4))) % 4); });
  }
  const Result<Pattern> pattern = bench::FindPattern(name);
  if (!pattern) return pattern.error();
  return Generate(
      pages, pattern->Accesses(pages), [&](uint64_t i) { return pattern->PageAt(i, pages); },
      pattern->writes ? Kind::kWrite : Kind::kRead);
}

}  // namespace farheap::simulate
