#include "cli/commands/swap_command.h"

#include "cli/commands/command.h"
#include "cli/commands/daemon.h"
#include "swap/daemon.h"

namespace farheap {

int SwapCommand(std::span<const std::string> args) {
  swap::SwapSettings settings;
  Flags flags("farheap swap", "--size SIZE --redundancy MODE [--server URL]... [FLAG]...",
              "Makes a swap device of the servers' memory, and turns it on. That reaches shared memory too.\n"
              "SIGTERM turns the device off, which brings every page home, and then ends the daemon.");
  AddSwapFlags(flags, settings);
  flags.UseVariables();
  flags.Example("Swap to three donors, and survive the loss of one",
                "sudo farheap swap --size 32G --redundancy copies=2 --server rdma://a,rdma://b,rdma://c "
                "--key-file key");
  flags.Example("Serve the same volume to an NBD client",
                "farheap swap --size 1G --redundancy none --socket /tmp/nbd");
  if (const std::optional<int> status = flags.ParseOrExplain(args, kExitUsage)) return *status;
  if (const Status checked = CheckSwapFlags(flags, settings); !checked)
    return Fail(checked.error(), kExitUsage);
  FillStandardDescriptors();
  return StartDaemon({settings.foreground, settings.log_file,
                      [&](const std::function<void()>& ready) { return swap::RunDaemon(settings, ready); }});
}

}  // namespace farheap
