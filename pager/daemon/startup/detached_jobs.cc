#include "pager/daemon/startup/detached_jobs.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/os/fd.h"
#include "common/os/proc_files.h"
#include "common/os/read_file.h"
#include "pager/linux/proc/job_members.h"

namespace farheap {
namespace {

// What the file holds.
struct Record {
  JobCredentials job;
  uint64_t began_at;
  uint64_t pid_namespace;  // A pager in another one might not see the job's processes.
};

}  // namespace

void NoteDetachedJob(const JobCredentials& job, uint64_t began_at) {
  const Record record{job, began_at, ProcDirectory::Self().Namespace("pid")};
  const Fd file(open(job.DetachedPath().c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0400));
  std::ignore = write(file.get(), &record, sizeof record);
}

void ForgetEndedDetachedJobs() {
  for (const std::string& name : ListDirectory("/dev/shm").value_or({})) {
    if (!name.starts_with(".farheap-") || !name.ends_with(".detached")) continue;
    const std::string path = "/dev/shm/" + name;
    const Fd file(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    struct stat about{};
    Record record{};
    if (fstat(file.get(), &about) == 0 && about.st_uid == geteuid() &&
        read(file.get(), &record, sizeof record) == sizeof record &&
        record.pid_namespace == ProcDirectory::Self().Namespace("pid") &&
        JobMembers(record.job, record.began_at).Find(true, [] {}).empty())
      unlink(path.c_str());
  }
}

}  // namespace farheap
