#include "cli/commands/inspect/doctor_command.h"

#include "cli/commands/command.h"
#include "cli/commands/connect_flags.h"
#include "cli/doctor/checks.h"
#include "cli/status/cluster_status.h"
#include "common/base/version.h"
#include "common/text/flags.h"
#include "common/text/progress.h"

namespace farheap {

int DoctorCommand(std::span<const std::string> args) {
  Flags flags(
      "farheap doctor", "[--json] [--server URL]... [--etcd URL]",
      "Checks this host's kernel, rights, limits and RDMA devices, and tries each server named. Every\n"
      "finding comes with its fix. Exits with status 1 if something blocks use.");
  bool json = false;
  std::vector<fabric::Url> servers;
  flags.Switch("json", "print JSON", json);
  flags.List("server", "URL", "authenticate to this server and move pages",
             [&servers](std::string_view text) -> Status {
               const Result<fabric::Url> url = fabric::ParseUrl(text);
               if (!url) return url.error();
               servers.push_back(*url);
               return {};
             });
  flags.UseVariable("server");
  ConnectFlags connect(flags);
  fabric::EtcdSettings etcd;
  AddClusterFlags(flags, etcd);
  flags.UseVariable("etcd");
  flags.Example("Can this host run jobs?", "farheap doctor");
  flags.Example("Can it page to a server?", "farheap doctor --server rdma://donor --key-file key");
  if (const std::optional<int> exit_status = flags.ParseOrExplain(args, kExitUsage)) return *exit_status;
  const Result<fabric::ConnectOptions> options = connect.Options();
  if (!options) return Fail(options.error(), kExitUsage);

  // A dead server takes seconds to find, so text is shown as it comes.
  doctor::Findings all;
  bool written = true;
  const auto report = [&](const doctor::Findings& findings) {
    all.insert(all.end(), findings.begin(), findings.end());
    written = written && (json || Print(doctor::FindingsText(findings, IsTerminal(STDOUT_FILENO))) == 0);
  };
  report({{doctor::Severity::kOk, "version", "farheap " + std::string(kVersion)}});
  if (!etcd.url.empty()) {
    const ClusterList list = ListCluster(servers, etcd);
    servers = list.servers;
    report({doctor::CheckEtcd(etcd.url, list.etcd)});
  }
  doctor::Host host = doctor::Host::Observe();
  host.rdma_servers = std::ranges::count(servers, fabric::Scheme::kRdma, &fabric::Url::scheme);
  report(doctor::CheckSystem(host));
  report(doctor::CheckRdma(host, options->traffic_class));
  for (const fabric::Url& server : servers) report(doctor::CheckServer(server, *options));
  if (!json && servers.size() > 1)
    written = written && Print("\n" + ClusterText(QueryCluster(servers, *options))) == 0;
  written = written && Print(json ? doctor::FindingsJson(all) : "\n" + doctor::Verdict(all)) == 0;
  return written && !doctor::AnyBlocker(all) ? 0 : kExitFailure;
}

}  // namespace farheap
