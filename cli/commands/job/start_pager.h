#pragma once

#include <sys/types.h>

#include <span>
#include <string>
#include <vector>

#include "common/base/result.h"

namespace farheap {

// Empty if there is no such file.
std::string RealPath(const std::string& path);
// The path of this program.
Result<std::string> FindSelf();
// Starts the pager of a new job for the process `command`. `entry` is the value of kEntryVariable, or null
// for a command that will load the preload. Returns the value of the job's variable.
Result<std::string> StartPager(std::span<const std::string> flags, pid_t command, const std::string& program,
                               const char* entry);

template <typename Char>
std::vector<Char*> Pointers(std::span<const std::string> words) {
  std::vector<Char*> pointers;
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  return pointers;
}

}  // namespace farheap
