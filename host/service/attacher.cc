#include "host/service/attacher.h"

#include <thread>

#include "common/base/log.h"
#include "common/os/run_program.h"
#include "host/jobs/detach_mark.h"
#include "host/jobs/job_discovery.h"

namespace farheap {

void Attacher::Run() {
  for (;; std::this_thread::sleep_for(std::chrono::seconds(1))) {
    std::map<std::string, Life> before = std::exchange(lives_, {});
    std::set<std::string> taken;
    for (const AttachRule& rule : settings_.rules) {
      for (const CgroupTree& group : rule.Groups()) {
        lives_.insert(before.extract(group.directory));
        // Of the rules that apply to a group, the first holds.
        if (!taken.contains(group.directory) && rule.AppliesTo(group)) {
          taken.insert(group.directory);
          Look(rule, group, lives_[group.directory]);
        }
      }
    }
  }
}

void Attacher::Look(const AttachRule& rule, const CgroupTree& group, Life& life) const {
  const std::optional<ProcessStat> oldest = group.OldestProcess();
  if (!oldest) return;
  if (const std::pair now(oldest->pid, oldest->started_at); now != life.oldest_process) life = {now};
  if (life.pager) {
    const std::optional<ProcessStat> now = ProcessStat::Read(life.pager->pid);
    if (now && now->started_at == life.pager->started_at) return;
  }
  if (Clock::now() < life.retry_at || IsDetached(group, *oldest)) return;
  std::optional<Report> job = FindJobOfCgroup(group);
  if (!job && Attach(rule, group)) job = FindJobOfCgroup(group);
  life.pager = job ? ProcessStat::Read(static_cast<pid_t>(job->pager_pid)) : std::nullopt;
  life.retry_after = std::min<Duration>(2 * life.retry_after, std::chrono::minutes(5));
  life.retry_at = Clock::now() + life.retry_after;
}

// The command says what there is to say.
bool Attacher::Attach(const AttachRule& rule, const CgroupTree& group) const {
  std::vector<std::string> words = {program_, "attach", "--cgroup=" + group.directory,
                                    "--host=" + settings_.socket};
  words.insert(words.end(), rule.flags.begin(), rule.flags.end());
  const Result<EndedProgram> ended = RunProgram(std::move(words), {.unblock_signals = true});
  if (!ended) Log(ended.error().message);
  return ended && ended->wait_status == 0;
}

}  // namespace farheap
