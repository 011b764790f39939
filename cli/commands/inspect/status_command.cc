#include "cli/commands/inspect/status_command.h"

#include "cli/commands/command.h"
#include "cli/commands/connect_flags.h"
#include "cli/status/cluster_status.h"
#include "cli/status/status_text.h"
#include "cli/status/target.h"
#include "common/base/log.h"
#include "common/text/flags.h"
#include "common/text/json.h"
#include "fabric/session/admin.h"
#include "host/client/client.h"
#include "host/jobs/job_discovery.h"

namespace farheap {
namespace {

int ShowHost(bool json) {
  const JobDiscovery found_jobs = JobDiscovery::Run(kReplyTimeout);
  if (found_jobs.silent > 0) {
    Log("no answer from " + std::to_string(found_jobs.silent) +
        " of the jobs and mounts, which may be stopped or overloaded; try again");
  }
  if (!json)
    return Print(OverviewText(found_jobs.jobs) +
                 HostText(found_jobs.jobs, ListPools(HostSocketPath()).value_or({})));
  Json all = Json::Array();
  for (const JobInfo& job : found_jobs.jobs) all.Push(Json::FromText(job.report.json));
  return Print(all.text() + "\n");
}

int ShowPools(bool json) {
  const Result<std::vector<HostMessage>> pools = ListPools(HostSocketPath());
  if (!pools) return Fail(pools.error());
  if (json) return Print(PoolsJson(*pools) + "\n");
  return Print(pools->empty() ? "The host service has no pools.\n"
                              : HostText(JobDiscovery::Run(kReplyTimeout).jobs, *pools).substr(1));
}

int ShowProcess(pid_t pid, bool json) {
  const Result<JobInfo> found = FindJob(pid, kReplyTimeout);
  if (!found) return Fail(found.error());
  return Print(json ? found->report.json + "\n" : DetailText(found->report));
}

int ShowCluster(const Target& target, const fabric::ConnectOptions& options, bool json) {
  const ClusterList list = ListCluster(target.servers, target.etcd);
  if (!list.etcd) Log(list.etcd.error().message);
  if (list.servers.empty()) return kExitFailure;
  const std::vector<ServerAnswer> answers = QueryCluster(list.servers, options);
  const int printed = Print(json ? ClusterJson(answers) + "\n" : ClusterText(answers));
  return list.etcd && AllAnswered(answers) ? printed : kExitFailure;
}

int ShowServers(const Target& target, const ConnectFlags& connect, bool json) {
  const Result<fabric::ConnectOptions> options = connect.Options();
  if (!options) return Fail(options.error(), kExitUsage);
  if (target.is_cluster()) return ShowCluster(target, *options, json);
  const fabric::Url& url = target.servers[0];
  const Result<fabric::ServerStatus> status = fabric::QueryStatus(url, *options);
  if (!status) return Fail(status.error());
  return Print(json ? ServerJson(url.ToString(), *status) + "\n" : ServerText(url.ToString(), *status));
}

}  // namespace

int StatusCommand(std::span<const std::string> args) {
  Flags flags("farheap status", "[--json] [--etcd URL] [PID | URL...]",
              "Shows the jobs and mounts on this host, the job that has process PID, one server, or\n"
              "a table of several. With several it exits with status 1 if any does not answer.");
  bool json = false;
  flags.Switch("json", "print JSON; for a job, the object of --stats", json);
  bool pools = false;
  flags.Switch("pools", "show only the host service's pools", pools);
  ConnectFlags connect(flags);
  fabric::EtcdSettings etcd;
  AddClusterFlags(flags, etcd);
  flags.Positionals(0, SIZE_MAX, "a PID or URL");
  flags.Example("What is running here?", "farheap status");
  flags.Example("How much local memory does this job need?", "farheap status 4242");
  flags.Example("How full is a server?", "farheap status --json --key-file key rdma://donor");
  flags.Example("How full is the cluster?", "farheap status --key-file key --etcd http://10.0.0.2:2379");
  if (const std::optional<int> exit_status = flags.ParseOrExplain(args, kExitUsage)) return *exit_status;

  const Result<Target> target = Target::Parse(flags.positionals(), etcd);
  if (!target) return Fail(target.error(), kExitUsage);
  if (pools && (target->pid || target->has_servers()))
    return Fail({"--pools goes with no PID or server; leave one out"}, kExitUsage);
  if (pools) return ShowPools(json);
  if (target->has_servers()) return ShowServers(*target, connect, json);
  return target->pid ? ShowProcess(*target->pid, json) : ShowHost(json);
}

}  // namespace farheap
