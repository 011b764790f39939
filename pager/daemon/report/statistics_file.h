#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>

#include "common/base/result.h"
#include "common/os/fd.h"
#include "common/text/json.h"

namespace farheap {

// Where --stats goes. Links are followed, and never replaced.
class StatisticsFile {
 public:
  // A path such as /dev/stdout names a descriptor of the command, so call this before those are closed.
  static Result<StatisticsFile> Open(const std::string& name, bool new_job);
  // So that nobody takes an earlier job's file for this one's.
  Status RemoveEarlier();

  explicit operator bool() const { return !path_.empty(); }
  // The copy of the command's descriptor, or -1.
  int descriptor() const { return descriptor_.get(); }
  // Whether each Write replaces the one before.
  bool replaceable() const { return *this && !stream_; }

  // A file appears whole, by rename, with the owner and mode of the one that was there. A descriptor, pipe or
  // device is written once. After a failure, which is logged, nothing more is written.
  void Write(const Json& report);

 private:
  Status Append(const std::string& text) const;
  bool TakenByLaterJob() const;
  Status Replace(const std::string& text);

  std::string path_;
  bool stream_ = false;
  Fd descriptor_;
  std::optional<struct stat> earlier_;
  Fd removed_;
  Fd written_;  // The last file that this has put in place.
};

}  // namespace farheap
