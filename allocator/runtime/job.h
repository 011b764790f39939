#pragma once

#include <climits>
#include <span>
#include <string_view>

#include "pager/protocol/launch.h"

namespace farheap {

using Reason = TextBuffer<1024>;

// The job that this process belongs to. The program may clear its environment, so this keeps a copy.
class JobSetup {
 public:
  // Finds this library's file, from which the pager is found. It takes the loader's lock, so call it
  // early.
  void Locate();
  // False if the environment names no job.
  bool Inherit();
  // Starts a new job with these flags and the FARHEAP_* variables.
  bool Found(std::span<const char* const> flags, Reason& reason);
  // Starts another pager for a job whose pager has ended.
  bool Revive(Reason& reason);

  // Valgrind would abort at the start of an agent, so the process stays local. The pager warns of that.
  bool under_valgrind() const { return under_valgrind_; }
  const char* library() const { return library_.c_str(); }
  bool known() const { return known_; }
  const JobCredentials& credentials() const { return credentials_; }
  const JobFacts& facts() const { return facts_; }
  // These change the variable in place, for the programs that this process starts.
  void PassOnCoreLimit(rlim_t limit);
  void PassOnDeadlyFilter();
  // "NAME=VALUE", for the environment of descendants.
  const char* variable() const { return variable_.c_str(); }

  // Whether the job was started with the flag --NAME=false.
  bool TurnsOff(std::string_view name) const;
  // Writes one line to the job's log.
  void Say(std::string_view message) const;

 private:
  void PassOnFacts();
  bool Adopt(std::string_view value);
  // Shows the pager that this process is of the job, however small it stays.
  void Mark() const;
  bool Launch(std::span<const char* const> flags, char* const* environment, Reason& reason);

  bool known_ = false;
  bool under_valgrind_ = false;
  JobCredentials credentials_{};
  JobFacts facts_;
  TextBuffer<PATH_MAX> library_;
  TextBuffer<kMaxJobText + sizeof kJobVariable> variable_;
  LaunchReport report_;
};

}  // namespace farheap
