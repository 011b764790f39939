#include "swap/settings.h"

#include <sys/un.h>
#include <unistd.h>

#include "client/store_flags.h"
#include "common/text/number.h"
#include "common/text/size.h"
#include "common/text/text.h"

namespace farheap::swap {
namespace {

Result<uint64_t> ParseDeviceSize(std::string_view text) {
  const Result<uint64_t> bytes = ParseSize(text);
  if (!bytes) return bytes.error();
  if (*bytes < kMiB || *bytes > 2048 * kGiB)
    return Error{Quoted(text) + " is no size for a swap device; give 1M to 2T", EINVAL};
  return RoundDownToPage(*bytes);
}

}  // namespace

void AddSwapFlags(Flags& flags, SwapSettings& settings) {
  flags.Value("size", "SIZE", "the device's size, for which the servers keep room",
              ParseInto(settings.size_bytes, ParseDeviceSize));
  flags.Require("size");
  flags.Value(
      "priority", "N", "the kernel fills swap devices of a higher priority first (default: 10)",
      ParseInto(settings.priority, [](std::string_view text) { return ParseCount(text, 0, INT16_MAX); }));
  flags.Path("socket", "PATH", "make no device, and serve the volume on this socket by the NBD protocol",
             [&settings](std::string_view text) -> Status {
               settings.socket = text;
               if (text.size() < sizeof(sockaddr_un::sun_path)) return {};
               return Error{"it is too long for a socket; use at most 107 bytes", ENAMETOOLONG};
             });
  flags.Switch("foreground", "do not go to the background", settings.foreground);
  flags.Path("log", "FILE", "append the messages of the running daemon here", StoreInto(settings.log_file));
  AddStoreFlags(flags, settings.store, /*for_swap=*/true);
}

Status CheckSwapFlags(const Flags& flags, const SwapSettings& settings) {
  if (!flags.Given("redundancy")) {
    return Error{
        "--redundancy is missing, and a server's loss would hit every program on this host; give copies=2 or "
        "4+2, or none to accept that"};
  }
  if (!settings.store.spill_dir.empty())
    return Error{
        "a swap device cannot spill to a file, because that takes memory; leave --spill-dir out, and add a "
        "swap partition of a lower priority"};
  if (!settings.socket.empty()) return {};
  if (settings.store.uses_private_server())
    return Error{"swapping to this host's own RAM would free none; give --server or --etcd"};
  if (geteuid() != 0) return Error{"only root can add a swap device; use sudo"};
  return {};
}

}  // namespace farheap::swap
