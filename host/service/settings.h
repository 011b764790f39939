#pragma once

#include <map>
#include <string>

#include "common/text/flags.h"
#include "host/client/message.h"
#include "host/service/attach_rule.h"

namespace farheap {

struct HostSettings {
  std::string socket = kDefaultHostSocket;
  std::string group;  // Empty for the group "farheap", which need not exist.
  std::map<std::string, uint64_t, std::less<>> pools;
  std::string metrics;
  std::vector<AttachRule> rules;
};

// The flags that are also the names in a settings file.
void AddHostFlags(Flags& flags, HostSettings& settings);
// Reads lines of the form `NAME = VALUE`. An error names the line.
Status ReadHostSettings(const std::string& path, HostSettings& settings);

}  // namespace farheap
