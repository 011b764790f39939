#include "cli/commands/drain_command.h"

#include <algorithm>

#include "cli/commands/command.h"
#include "cli/commands/connect_flags.h"
#include "common/base/log.h"
#include "common/text/flags.h"
#include "common/text/number.h"
#include "common/text/progress.h"
#include "common/text/size.h"
#include "common/text/text.h"
#include "fabric/session/admin.h"

namespace farheap {
namespace {

Result<fabric::ServerStatus> DrainWithProgress(const fabric::Url& url, const fabric::ConnectOptions& options,
                                               std::optional<Duration> timeout) {
  Progress progress("draining " + url.ToString());
  uint64_t most_used = 0;
  return fabric::Drain(url, options, timeout, [&](const fabric::ServerStatus& status) {
    most_used = std::max(most_used, status.used_bytes);
    progress.Update(most_used - status.used_bytes, most_used);
  });
}

Error Blocked(const std::string& url, const fabric::ServerStatus& status) {
  std::vector<std::string> blockers;
  bool stuck = false;
  for (const fabric::ClientStatus& client : status.clients) {
    if (client.used_bytes == 0) continue;
    const char* why = client.stuck ? "nowhere to move it" : "not moved yet";
    blockers.push_back(client.name + " holds " + FormatSize(client.used_bytes) + " (" +
                       (client.connected ? why : "disconnected") + ")");
    stuck = stuck || client.stuck;
  }
  return {"cannot drain " + url + ": " + Join(blockers, ", ") +
          "; nothing is lost and the server stays in service; " +
          (stuck ? "give the jobs room on another server or a --spill-dir, or wait for them to end"
                 : "try again with a longer --timeout")};
}

}  // namespace

int DrainCommand(std::span<const std::string> args) {
  Flags flags(
      "farheap drain", "[--timeout SECONDS] URL",
      "Has every job and mount move its pages off a server, which then gives its RAM back to its host.\n"
      "Returns once the server holds no pages, or names the clients that block it.");
  std::optional<Duration> timeout;
  flags.Value("timeout", "SECONDS", "give up after this long (default: when the pages have nowhere to go)",
              ParseInto(timeout, ParseSeconds));
  ConnectFlags connect(flags);
  flags.Positionals(1, 1, "the server's URL");
  flags.Example("Empty a server before its host is rebooted",
                "farheap drain --timeout 600 --key-file key rdma://donor");
  if (const std::optional<int> exit_status = flags.ParseOrExplain(args, kExitUsage)) return *exit_status;

  const Result<fabric::Url> url = fabric::ParseUrl(flags.positionals()[0]);
  if (!url) return Fail(url.error(), kExitUsage);
  const Result<fabric::ConnectOptions> options = connect.Options();
  if (!options) return Fail(options.error(), kExitUsage);
  const Result<fabric::ServerStatus> last = DrainWithProgress(*url, *options, timeout);
  if (!last) return Fail(last.error());
  if (last->used_bytes > 0) return Fail(Blocked(url->ToString(), *last));
  return Print(Printable(url->ToString()) +
               " is drained: it holds no pages, and lends nothing until it is restarted.\n");
}

}  // namespace farheap
