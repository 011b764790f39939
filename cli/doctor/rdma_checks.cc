#include <algorithm>
#include <array>
#include <bit>

#include "cli/doctor/checks.h"
#include "cli/doctor/rdma_port.h"
#include "common/base/page.h"
#include "common/text/number.h"
#include "common/text/text.h"

namespace farheap::doctor {
namespace {

using enum Severity;
using Kind = RdmaPort::Kind;

// Each Ethernet driver whose RDMA half is a module of its own, and that module.
constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kRdmaModules = {
    {{"mlx5_core", "mlx5_ib"},
     {"mlx4_core", "mlx4_ib"},
     {"bnxt_en", "bnxt_re"},
     {"ice", "irdma"},
     {"i40e", "irdma"},
     {"cxgb4", "iw_cxgb4"},
     {"qede", "qedr"}}};

// The switches' and the adapters' usual mapping: eight DSCP values, or 32 traffic classes, to a priority.
constexpr unsigned kClassesPerPriority = 32;

Finding NoDevice(const Host& host) {
  std::string any_interface = "INTERFACE";
  for (const std::string& interface : host.List("/sys/class/net")) {
    const std::string uevent =
        Format("\n{}\n", host.Read(Format("/sys/class/net/{}/device/uevent", interface)));
    for (const auto& [driver, module] : kRdmaModules) {
      if (uevent.find(Format("\nDRIVER={}\n", driver)) == std::string::npos) continue;
      return {kWarning, "rdma",
              Format("no RDMA device, though {} has a driver that can offer one", interface),
              Format("sudo modprobe {}", module)};
    }
    if (interface != "lo" && host.addresses.contains(interface) && any_interface == "INTERFACE")
      any_interface = interface;
  }
  return {kNote, "rdma", "no RDMA device, so rdma:// will not work here; tcp:// and shm:// will",
          "for RoCE in software: sudo modprobe rdma_rxe && sudo rdma link add rxe0 type rxe netdev " +
              any_interface};
}

void CheckStack(const Host& host, Findings& findings) {
  const auto check_device = [&](const std::string& path, const std::string& module) {
    if (!host.Has(path)) {
      findings.push_back({kWarning, "rdma-access", path + " is missing, so rdma:// will not work",
                          Format("sudo modprobe {}  # for Docker, --device /dev/infiniband", module)});
    } else if (!host.MayReadAndWrite(path)) {
      findings.push_back(
          {kWarning, "rdma-access", "this user may not open " + path, "sudo chmod 666 " + path});
    }
  };
  check_device("/dev/infiniband/rdma_cm", "rdma_ucm");
  std::vector<std::string> verbs = host.List("/sys/class/infiniband_verbs");
  std::erase_if(verbs, [](const std::string& name) { return !name.starts_with("uverbs"); });
  if (verbs.empty()) verbs = {"uverbs0"};
  for (const std::string& name : verbs) check_device("/dev/infiniband/" + name, "ib_uverbs");
  if (host.List("/etc/libibverbs.d").empty()) {
    findings.push_back({kWarning, "rdma-access", "libibverbs has no drivers, so rdma:// will not work",
                        "sudo apt-get install ibverbs-providers"});
  }
}

std::string KindName(const RdmaPort& port) {
  if (port.kind == Kind::kInfiniBand) return "InfiniBand";
  const std::string name = port.kind == Kind::kIwarp ? "iWARP" : "RoCE";
  if (port.only_roce_v1) return name + " v1 only, which cannot cross routers";
  return port.in_software ? name + " in software" : name;
}

Finding CheckState(const Host& host, const RdmaPort& port) {
  const std::string subject = Format("{} ({})", port.name, KindName(port));
  if (port.state == "ACTIVE") {
    return {
        kOk, "rdma-port",
        Format("{} is active{}", subject, port.in_software || port.rate.empty() ? "" : " at " + port.rate)};
  }
  if (port.kind == Kind::kInfiniBand && port.physical_state == "LinkUp") {
    return {kWarning, "rdma-port", subject + " has a link, but no subnet manager has set it up",
            "on one host of the fabric: sudo apt-get install opensm && sudo systemctl enable --now opensm"};
  }
  if (port.kind == Kind::kInfiniBand || port.interfaces.empty()) {
    return {kWarning, "rdma-port", Format("{} is down ({})", subject, port.physical_state),
            "check the cable and the switch's port until 'rdma link' shows ACTIVE"};
  }
  // Sysfs refuses to say whether an interface has a carrier until it is switched on.
  const std::string& interface = port.interfaces.front();
  if (host.Read(Format("/sys/class/net/{}/carrier", interface)).empty()) {
    return {kWarning, "rdma-port", Format("{} is down, because {} is switched off", subject, interface),
            Format("sudo ip link set {} up", interface)};
  }
  return {kWarning, "rdma-port", Format("{} is down: {} has no carrier", subject, interface),
          Format("check the cable and the switch's port until 'ethtool {}' shows a link", interface)};
}

// Nothing is judged here. It is what a report from real hardware has to say.
Finding DescribeDevice(const Host& host, const RdmaPort& port, const std::string& limits) {
  const auto fact = [&](const char* file) {
    const std::string value = host.Read(Format("/sys/class/infiniband/{}/{}", port.device, file));
    return value.empty() ? "-" : value;
  };
  return {kOk, "rdma-device",
          Format("{}: driver {}, board {}, firmware {}, NUMA node {}, {}", port.device,
                 port.driver.empty() ? "-" : port.driver, fact("board_id"), fact("fw_ver"),
                 fact("device/numa_node"), limits)};
}

Finding CheckAddress(const Host& host, const RdmaPort& port) {
  if (port.interfaces.empty()) {
    const bool infiniband = port.kind == Kind::kInfiniBand;
    return {kWarning, "rdma-address",
            port.name + " has no network interface here, and rdma:// finds its peer by IP address",
            infiniband ? "sudo modprobe ib_ipoib"
                       : "use the network namespace of its interface: docker run --network host ..."};
  }
  std::vector<std::string> found;
  for (const std::string& interface : port.interfaces) {
    const auto addresses = host.addresses.find(interface);
    if (addresses != host.addresses.end())
      found.push_back(Format("{} on {}", Join(addresses->second, ", "), interface));
  }
  if (!found.empty()) return {kOk, "rdma-address", Format("{} has {}", port.name, Join(found, " and "))};
  return {kWarning, "rdma-address", Format("{} has no IP address on {}", port.name, port.interfaces.front()),
          "sudo ip address add ADDRESS/PREFIX dev " + port.interfaces.front()};
}

Finding CheckMtu(const Host& host, const RdmaPort& port) {
  // RoCE's payload is the largest power of two that fits beside its longest headers.
  constexpr uint64_t kRoceHeaders = 96;
  const std::string& interface = port.interfaces.front();
  const Result<uint64_t> mtu =
      ParseCount(host.Read(Format("/sys/class/net/{}/mtu", interface)), kRoceHeaders + 1);
  if (!mtu)
    return {kNote, "rdma-mtu", Format("the MTU of {} cannot be read", interface),
            "ip link show " + interface};
  const std::string subject = Format("{} has an MTU of {}", interface, *mtu);
  if (port.kind != Kind::kRoce) return {kOk, "rdma-mtu", subject};
  const uint64_t payload = std::bit_floor(*mtu - kRoceHeaders);
  if (payload >= kPageSize) return {kOk, "rdma-mtu", subject + ", so a page is one packet"};
  return {kWarning, "rdma-mtu", Format("{}, so a page takes {} packets", subject, kPageSize / payload),
          Format("sudo ip link set {} mtu 4200  # on every host, once the switches allow it", interface)};
}

Finding CheckFlowControl(const Host& host, const std::string& interface,
                         std::optional<uint8_t> traffic_class) {
  const auto found = host.flow_control.find(interface);
  if (found == host.flow_control.end()) {
    return {kNote, "rdma-pfc", Format("the driver of {} does not report priority flow control", interface),
            "check it with the adapter's own tool, such as: mlnx_qos -i " + interface};
  }
  const uint8_t priorities = found->second;
  if (priorities == 0) {
    return {kWarning, "rdma-pfc",
            interface + " has no priority flow control, so RoCE will lose packets under load",
            Format("sudo dcb pfc set dev {} prio-pfc 3:on && sudo dcb app replace dev {} dscp-prio 26:3  # "
                   "likewise on the switches; then give jobs --traffic-class 104",
                   interface, interface)};
  }
  const unsigned used = traffic_class.value_or(0) / kClassesPerPriority;
  if (((priorities >> used) & 1U) != 0)
    return {kOk, "rdma-pfc", Format("{} has priority flow control on priority {}", interface, used)};
  const unsigned lossless = std::countr_zero(priorities);
  return {
      kWarning, "rdma-pfc",
      Format("{} has priority flow control on priority {}, but traffic class {} usually maps to priority {}",
             interface, lossless, traffic_class.value_or(0), used),
      Format("give jobs --traffic-class {}  # 'dcb app show dev {}' has the mapping",
             lossless * kClassesPerPriority + 8, interface)};
}

}  // namespace

Findings CheckRdma(const Host& host, std::optional<uint8_t> traffic_class) {
  const std::vector<RdmaPort> ports = RdmaPort::ReadAll(host);
  if (ports.empty()) return {NoDevice(host)};
  Findings findings;
  CheckStack(host, findings);
  for (const RdmaPort& port : ports) {
    if (port.kind == Kind::kNoReliableConnections) {
      findings.push_back({kWarning, "rdma-port",
                          Format("{}{} has no reliable connections, so rdma:// will not work over it",
                                 port.name, port.driver == "efa" ? " (EFA)" : ""),
                          "use tcp://"});
      continue;
    }
    findings.push_back(CheckState(host, port));
    if (const auto limits = host.device_limits.find(port.device); limits != host.device_limits.end())
      findings.push_back(DescribeDevice(host, port, limits->second));
    findings.push_back(CheckAddress(host, port));
    if (port.interfaces.empty()) continue;
    findings.push_back(CheckMtu(host, port));
    if (port.kind == Kind::kRoce && !port.in_software) {
      findings.push_back(CheckFlowControl(host, port.interfaces.front(), traffic_class));
    }
  }
  return findings;
}

}  // namespace farheap::doctor
