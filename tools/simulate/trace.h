#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "common/base/result.h"

namespace farheap::simulate {

enum class Kind : uint8_t { kRead, kWrite, kFree };

struct Access {
  uint32_t page : 30;
  Kind kind : 2;
};

// The page accesses of one program.
struct Trace {
  std::vector<Access> accesses;
  size_t warm_up = 0;  // This many accesses are made but not counted.
  size_t span = 0;     // Every page number is lower.

  void Add(size_t page, Kind kind = Kind::kRead);
  // The most pages that are in use at once.
  size_t PeakPages() const;
};

// Reads 64-bit records of `page number << 2 | kind`, and closes the wide gaps between their pages.
Result<Trace> ReadTrace(const std::string& path);

}  // namespace farheap::simulate
