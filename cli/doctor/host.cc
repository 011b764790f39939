#include "cli/doctor/host.h"

#include <fcntl.h>
#include <grp.h>
#include <ifaddrs.h>
#include <linux/capability.h>
#include <netinet/in.h>
#include <pwd.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "cli/doctor/flow_control.h"
#include "common/base/format.h"
#include "common/net/address.h"
#include "common/os/fd.h"
#include "common/os/read_file.h"
#include "common/text/text.h"
#include "fabric/rdma/verbs.h"
#include "host/client/borrow.h"

namespace farheap::doctor {
namespace {

bool HasCapability(unsigned capability) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets.at(CAP_TO_INDEX(capability)).effective & CAP_TO_MASK(capability)) != 0;
}

std::optional<uint64_t> MemlockLimit() {
  // The capability counts only in the first user namespace, which maps every uid.
  const std::string uid_map = ReadTrimmed("/proc/self/uid_map");
  if (HasCapability(CAP_IPC_LOCK) && (uid_map.empty() || uid_map.ends_with(" 4294967295"))) return {};
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return {};
  return limit.rlim_cur;
}

bool IsInstalled(const std::string& program) {
  const char* path = std::getenv("PATH");
  const std::string search = std::string("/usr/bin:/bin:") + (path != nullptr ? path : "");
  return std::ranges::any_of(Split(search, ':'), [&](std::string_view directory) {
    return access(Format("{}/{}", directory, program).c_str(), X_OK) == 0;
  });
}

std::optional<std::string> RoutableAddress(const sockaddr* address) {
  if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) return {};
  const auto* ipv6 = reinterpret_cast<const sockaddr_in6*>(address);
  if (address->sa_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&ipv6->sin6_addr)) return {};
  return Address(address).Host();
}

std::map<std::string, std::vector<std::string>> Addresses() {
  std::map<std::string, std::vector<std::string>> addresses;
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return addresses;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    const std::string label = each->ifa_name;  // An alias reads "eth0:1".
    if (auto text = RoutableAddress(each->ifa_addr))
      addresses[label.substr(0, label.find(':'))].push_back(*text);
  }
  return addresses;
}

std::map<std::string, std::string> DeviceLimits() {
  std::map<std::string, std::string> limits;
  const fabric::verbs::DeviceList all(rdma_get_devices(nullptr));
  for (ibv_context* const* each = all.get(); each != nullptr && *each != nullptr; ++each) {
    ibv_device_attr most{};
    if (ibv_query_device(*each, &most) != 0) continue;
    limits[(*each)->device->name] =
        Format("{} regions, {} queue pairs of {} requests, {} reads in flight, {} completion vectors",
               most.max_mr, most.max_qp, most.max_qp_wr, most.max_qp_rd_atom, (*each)->num_comp_vectors);
  }
  return limits;
}

}  // namespace

Host Host::Observe() {
  Host host;
  const passwd* account = getpwuid(geteuid());
  host.user = account != nullptr ? account->pw_name : "USER";
  if (utsname names{}; uname(&names) == 0) host.kernel_release = names.release;
  host.kernel = ProbeKernelWithHost(HostSocketPath());
  host.has_farheap_group = getgrnam("farheap") != nullptr;
  host.has_fusermount = IsInstalled("fusermount3");
  host.may_mount = HasCapability(CAP_SYS_ADMIN);
  host.memlock_bytes = MemlockLimit();
  host.addresses = Addresses();
  host.device_limits = DeviceLimits();
  for (const std::string& interface : host.List("/sys/class/net")) {
    if (const std::optional<uint8_t> priorities = ReadFlowControl(interface))
      host.flow_control[interface] = *priorities;
  }
  return host;
}

std::string Host::Read(const std::string& path) const { return ReadTrimmed(root + path); }

std::vector<std::string> Host::List(const std::string& path) const {
  return ListDirectory(root + path).value_or({});
}

bool Host::Has(const std::string& path) const { return access((root + path).c_str(), F_OK) == 0; }

// By opening it: a container's device filter refuses what the file's mode allows.
bool Host::MayReadAndWrite(const std::string& path) const {
  return static_cast<bool>(Fd(open((root + path).c_str(), O_RDWR | O_CLOEXEC)));
}

}  // namespace farheap::doctor
