#include "tools/simulate/trace.h"

#include <algorithm>
#include <fstream>
#include <map>

namespace farheap::simulate {
namespace {

constexpr uint64_t kChunkPages = 1024;
constexpr size_t kMaxChunks = size_t{1} << 15;  // 128 GiB.

}  // namespace

void Trace::Add(size_t page, Kind kind) {
  accesses.push_back(Access{static_cast<uint32_t>(page), kind});
  span = std::max(span, page + 1);
}

size_t Trace::PeakPages() const {
  std::vector<bool> used(span);
  size_t now = 0;
  size_t peak = 0;
  for (const Access access : accesses) {
    const bool use = access.kind != Kind::kFree;
    if (used[access.page] != use) now = use ? now + 1 : now - 1;
    used[access.page] = use;
    peak = std::max(peak, now);
  }
  return peak;
}

Result<Trace> ReadTrace(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) return SystemError("cannot open " + path);
  const Error malformed{"cannot read " + path + ": it is no page trace; make one with tools/simulate/record"};
  std::vector<uint64_t> records;
  std::map<uint64_t, uint64_t> new_chunks;
  for (uint64_t record = 0; file.read(reinterpret_cast<char*>(&record), sizeof record);) {
    new_chunks.try_emplace((record >> 2) / kChunkPages);
    if ((record & 3) > static_cast<uint64_t>(Kind::kFree) || new_chunks.size() > kMaxChunks) return malformed;
    records.push_back(record);
  }
  if (records.empty() || file.gcount() != 0) return malformed;

  uint64_t next = 0;
  for (auto& [chunk, renumbered] : new_chunks) {
    renumbered = next;
    next += new_chunks.contains(chunk + 1) ? 1 : 2;
  }
  Trace trace;
  for (const uint64_t record : records) {
    const uint64_t page = record >> 2;
    trace.Add(new_chunks[page / kChunkPages] * kChunkPages + page % kChunkPages,
              static_cast<Kind>(record & 3));
  }
  return trace;
}

}  // namespace farheap::simulate
