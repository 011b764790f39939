#include "cli/doctor/rdma_port.h"

#include <algorithm>

#include "common/text/number.h"
#include "common/text/text.h"

namespace farheap::doctor {
namespace {

// "ACTIVE" from "4: ACTIVE".
std::string LessNumber(const std::string& text) { return std::string(Trim(text.substr(text.find(':') + 1))); }

// What the entries of a GID table say, each value once, in the table's order. Unused entries are unreadable.
std::vector<std::string> DistinctEntries(const Host& host, const std::string& directory) {
  std::vector<std::string> values;
  const size_t entries = host.List(directory).size();
  for (size_t index = 0; index < entries; ++index) {
    const std::string value = host.Read(Format("{}/{}", directory, index));
    if (!value.empty() && std::count(values.begin(), values.end(), value) == 0) values.push_back(value);
  }
  return values;
}

// InfiniBand's GID table names no interfaces, and RoCE's is empty while the link is down.
std::vector<std::string> InterfacesOfHardware(const Host& host, const std::string& device,
                                              const std::string& port) {
  if (const std::string parent = host.Read(device + "/parent"); !parent.empty()) return {parent};
  std::vector<std::string> interfaces = host.List(device + "/device/net");
  if (host.List(device + "/ports").size() == 1) return interfaces;
  std::erase_if(interfaces, [&](const std::string& interface) {
    const Result<uint64_t> index = ParseCount(host.Read(Format("/sys/class/net/{}/dev_port", interface)));
    return index && std::to_string(*index + 1) != port;
  });
  return interfaces;
}

RdmaPort ReadPort(const Host& host, const std::string& device_name, const std::string& number) {
  const std::string device = "/sys/class/infiniband/" + device_name;
  const std::string directory = Format("{}/ports/{}", device, number);
  RdmaPort port{.name = Format("{} port {}", device_name, number), .device = device_name};
  const std::string uevent = host.Read(device + "/device/uevent");
  for (const std::string_view line : Split(uevent, '\n')) {
    if (line.starts_with("DRIVER=")) port.driver = line.substr(line.find('=') + 1);
  }
  if (host.Read(directory + "/link_layer") == "InfiniBand") port.kind = RdmaPort::Kind::kInfiniBand;
  const std::string type = LessNumber(host.Read(device + "/node_type"));
  if (type == "RNIC") port.kind = RdmaPort::Kind::kIwarp;
  if (type == "unspecified" || type.starts_with("usNIC") || port.driver == "efa")
    port.kind = RdmaPort::Kind::kNoReliableConnections;
  port.state = LessNumber(host.Read(directory + "/state"));
  port.physical_state = LessNumber(host.Read(directory + "/phys_state"));
  const std::string rate = host.Read(directory + "/rate");
  port.rate = rate.substr(0, rate.find(" ("));
  const std::string description = host.Read(device + "/node_desc");
  port.in_software = description == "rxe" || description == "Software iWARP stack";
  port.only_roce_v1 =
      port.kind == RdmaPort::Kind::kRoce &&
      DistinctEntries(host, directory + "/gid_attrs/types") == std::vector<std::string>{"IB/RoCE v1"};
  port.interfaces = DistinctEntries(host, directory + "/gid_attrs/ndevs");
  if (port.interfaces.empty()) port.interfaces = InterfacesOfHardware(host, device, number);
  return port;
}

}  // namespace

std::vector<RdmaPort> RdmaPort::ReadAll(const Host& host) {
  std::vector<RdmaPort> ports;
  for (const std::string& device : host.List("/sys/class/infiniband")) {
    for (const std::string& number : host.List(Format("/sys/class/infiniband/{}/ports", device))) {
      ports.push_back(ReadPort(host, device, number));
    }
  }
  return ports;
}

}  // namespace farheap::doctor
