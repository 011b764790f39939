#pragma once

#include <functional>
#include <map>
#include <set>

#include "common/os/cgroup_tree.h"
#include "common/os/proc_files.h"
#include "pager/protocol/credentials.h"

namespace farheap {

// Whether the process has the variable of another job, which has not been detached.
bool IsInOtherJob(const JobCredentials& own, pid_t pid);

// What `farheap attach` takes besides one process and its later descendants.
struct JobScope {
  bool tree = false;  // The descendants that it has already.
  // With this, the job has the processes of the group, and those that have left it with pages of the job.
  std::optional<CgroupTree> cgroup;

  bool several() const { return tree || cgroup; }
};

// Finds a job's processes in /proc, whether or not they have attached. A process is of the job if its parent
// is, or if it has the job's variable or one of the job's marks.
class JobMembers {
 public:
  // `running` says that the command was running before the job began.
  JobMembers(const JobCredentials& credentials, pid_t command, bool running, JobScope scope);
  // For a job whose command is not known. None of its processes started before `started_at`.
  JobMembers(const JobCredentials& credentials, uint64_t started_at)
      : credentials_(credentials), started_at_(started_at) {}

  // `thorough` also finds a process whose parent ends during the search, and one that has a pid used before.
  // `between` is called before each process is read, since a host may have thousands.
  std::vector<ProcessStat> Find(bool thorough, const std::function<void()>& between);

 private:
  enum class Verdict : uint8_t { kMember, kStranger, kInExec };

  // False if there was no process that it had not seen.
  bool Scan(const std::function<void()>& between);
  Verdict Judge(const ProcessStat& process) const;
  bool HasMark(pid_t pid) const;

  JobCredentials credentials_;
  JobScope scope_;
  std::set<pid_t> in_cgroup_;
  uint64_t started_at_ = 0;
  std::map<pid_t, ProcessStat> members_;
  std::set<pid_t> strangers_;
  bool any_in_exec_ = false;  // The last scan could not judge a process.
};

}  // namespace farheap
