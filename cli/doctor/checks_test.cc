#include "cli/doctor/checks.h"

#include <linux/dcbnl.h>
#include <linux/rtnetlink.h>

#include "cli/doctor/flow_control.h"
#include "common/base/page.h"
#include "tests/catch.h"
#include "tests/support/scratch_directory.h"

namespace farheap::doctor {
namespace {

// A host with nothing wrong: a RoCE adapter laid out as the kernel's sysfs ABI describes it.
struct HealthyHost : testing::ScratchDirectory {
  HealthyHost() {
    for (const char* file : {"/dev/fuse", "/sys/module/nbd", "/dev/userfaultfd", "/dev/infiniband/rdma_cm",
                             "/dev/infiniband/uverbs0", "/etc/libibverbs.d/mlx5.driver",
                             "/sys/class/infiniband_verbs/uverbs0/ibdev"}) {
      Write(file, "");
    }
    Write(device + "node_type", "1: CA\n");
    Write(device + "device/net/eth2/dev_port", "0\n");
    Write(port + "link_layer", "Ethernet\n");
    Write(port + "state", "4: ACTIVE\n");
    Write(port + "phys_state", "5: LinkUp\n");
    Write(port + "rate", "100 Gb/sec (4X EDR)\n");
    Write(port + "gid_attrs/ndevs/0", "eth2\n");
    Write(port + "gid_attrs/types/0", "IB/RoCE v1\n");
    Write(port + "gid_attrs/types/1", "RoCE v2\n");
    Write("/sys/class/net/eth2/mtu", "4200\n");
    Write("/sys/class/net/eth2/carrier", "1\n");
  }

  Findings All() const {
    Findings findings = CheckSystem(host);
    for (const Finding& finding : CheckRdma(host, traffic_class)) findings.push_back(finding);
    return findings;
  }
  std::string Text() const { return FindingsText(All(), false); }

  // Checks that there is just this one problem.
  void Expect(Severity severity, const std::string& message, const std::string& fix) const {
    Findings problems = All();
    std::erase_if(problems,
                  [](const Finding& each) { return each.fix.empty() && each.severity < Severity::kWarning; });
    INFO(Text());
    REQUIRE(problems.size() == 1);
    CHECK(problems[0].severity == severity);
    CHECK_THAT(problems[0].message, ContainsSubstring(message));
    CHECK_THAT(problems[0].fix, ContainsSubstring(fix));
    CHECK(AnyBlocker(All()) == (severity == Severity::kBlocker));
  }

  const std::string device = "/sys/class/infiniband/mlx5_0/";
  const std::string port = device + "ports/1/";
  std::optional<uint8_t> traffic_class = 104;
  Host host{.root = path(),
            .user = "ada",
            .kernel_release = "6.12.0",
            .kernel = KernelSupport{.follows_forks = true, .can_move = true},
            .has_farheap_group = true,
            .has_fusermount = true,
            .addresses = {{"eth2", {"192.0.2.7"}}},
            .flow_control = {{"eth2", 1U << 3U}}};
};

using enum Severity;

TEST_CASE_METHOD(HealthyHost, "EFA is not taken for RoCE") {
  Write(device + "node_type", "7: unspecified\n");
  Write(device + "device/uevent", "DRIVER=efa\nPCI_CLASS=20000\n");
  Write(port + "link_layer", "Unknown\n");
  Expect(kWarning, "(EFA) has no reliable connections", "tcp://");
  CHECK_THAT(Text(), !ContainsSubstring("RoCE"));
}

TEST_CASE_METHOD(HealthyHost, "A healthy host has nothing to fix") {
  CHECK_THAT(Text(), ContainsSubstring("mlx5_0 port 1 (RoCE) is active at 100 Gb/sec") &&
                         ContainsSubstring("192.0.2.7 on eth2") && ContainsSubstring("priority 3") &&
                         !ContainsSubstring("fix:"));
  CHECK(Verdict(All()) == "0 errors, 0 warnings: ready for jobs.\n");
}

TEST_CASE_METHOD(HealthyHost, "No userfaultfd blocks use, and the fix fits the cause") {
  host.kernel = Error{"cannot open userfaultfd: permission denied; see 'farheap doctor'", EACCES};
  SECTION("not in the group") { Expect(kBlocker, "permission denied", "usermod -aG farheap ada"); }
  SECTION("no group") {
    host.has_farheap_group = false;
    Expect(kBlocker, "permission denied", "groupadd");
  }
  SECTION("no device") {
    Remove("/dev/userfaultfd");
    Expect(kBlocker, "permission denied", "vm.unprivileged_userfaultfd=1");
  }
  SECTION("seccomp") {
    host.kernel = Error{"a seccomp filter forbids it", EPERM};
    Expect(kBlocker, "seccomp", "--device /dev/userfaultfd");
  }
  SECTION("not in the kernel") {
    host.kernel = Error{"this kernel lacks it", ENOSYS};
    Expect(kBlocker, "lacks it", "linux-image");
  }
  CHECK_THAT(FindingsJson(All()),
             ContainsSubstring(R"("ok": false)") && ContainsSubstring(R"("status": "error")"));
}

TEST_CASE_METHOD(HealthyHost, "What limits a host without blocking it is a warning") {
  SECTION("an old kernel") {
    host.kernel->can_move = false;
    Expect(kWarning, "UFFDIO_MOVE", "--assume-no-pinning");
  }
  SECTION("forks that fetch the heap") {
    host.kernel->follows_forks = false;
    Expect(kWarning, "the whole heap must fit", "farheap-host");
  }
  SECTION("memlock") {
    host.memlock_bytes = 64 * kKiB;
    Expect(kWarning, "64 KiB", "ada - memlock unlimited");
  }
  SECTION("memlock for many servers") {
    host.memlock_bytes = 8 * kMiB;
    host.rdma_servers = 16;
    Expect(kWarning, "about 14 servers", "ada - memlock unlimited");
  }
  SECTION("Yama") {
    host.kernel->tracing = KernelSupport::Tracing::kThoseThatAsk;
    Expect(kWarning, "Yama", "ptrace_scope=0");
  }
  SECTION("swap on a kernel that moves swapped pages wrongly") {
    host.kernel_release = "6.8.0-45-generic";
    Write("/proc/swaps", "Filename Type\n/swap.img file\n");
    Expect(kBlocker, "swap is on", "MemorySwapMax=0");
    Write("/proc/self/cgroup", "0::/job\n");
    Write("/proc/self/mountinfo", "1 0 0:1 / /cgroup rw - cgroup2 cgroup2 rw\n");
    Write("/cgroup/job/memory.swap.max", "0\n");
    Write("/cgroup/job/memory.swap.current", "4096\n");
    CHECK(AnyBlocker(All()));
    Write("/cgroup/job/memory.swap.current", "0\n");
    CHECK_FALSE(AnyBlocker(All()));
  }
  SECTION("no FUSE device") {
    Remove("/dev/fuse");
    Expect(kWarning, "/dev/fuse", "modprobe fuse");
  }
  SECTION("no nbd driver") {
    Remove("/sys/module/nbd");
    Expect(kNote, "no nbd driver", "kernel");
  }
  SECTION("no fusermount3") {
    host.has_fusermount = false;
    Expect(kWarning, "fusermount3", "install fuse3");
  }
}

TEST_CASE_METHOD(HealthyHost, "Each missing part of the RDMA stack is named") {
  SECTION("no device") {
    Remove("/sys/class/infiniband");
    Expect(kNote, "no RDMA device", "type rxe netdev eth2");
  }
  SECTION("an adapter without its RDMA module") {
    Remove("/sys/class/infiniband");
    Write("/sys/class/net/eth2/device/uevent", "DRIVER=ice\nPCI_CLASS=20000\n");
    Expect(kWarning, "eth2", "modprobe irdma");
  }
  SECTION("no connection manager") {
    Remove("/dev/infiniband/rdma_cm");
    Expect(kWarning, "rdma_cm", "modprobe rdma_ucm");
  }
  SECTION("no verbs device") {
    Remove("/dev/infiniband/uverbs0");
    Expect(kWarning, "uverbs0", "modprobe ib_uverbs");
  }
  SECTION("no providers") {
    Remove("/etc/libibverbs.d");
    Expect(kWarning, "no drivers", "ibverbs-providers");
  }
}

TEST_CASE_METHOD(HealthyHost, "A RoCE port's faults are told apart") {
  SECTION("no carrier") {
    Write(port + "state", "1: DOWN\n");
    Write("/sys/class/net/eth2/carrier", "0\n");
    Expect(kWarning, "no carrier", "cable");
  }
  SECTION("switched off") {
    Write(port + "state", "1: DOWN\n");
    Remove(port + "gid_attrs");
    Remove("/sys/class/net/eth2/carrier");
    Expect(kWarning, "switched off", "ip link set eth2 up");
  }
  SECTION("no address, unless a VLAN has one") {
    host.addresses = {{"eth2.7", {"192.0.2.7"}}};
    Expect(kWarning, "no IP address", "dev eth2");
    Write(port + "gid_attrs/ndevs/1", "eth2.7\n");
    CHECK_THAT(Text(), ContainsSubstring("on eth2.7") && !ContainsSubstring("fix:"));
  }
  SECTION("a small MTU") {
    Write("/sys/class/net/eth2/mtu", "1500\n");
    Expect(kWarning, "4 packets", "ip link set eth2 mtu 4200");
  }
  SECTION("version 1 only") {
    Remove(port + "gid_attrs/types/1");
    CHECK_THAT(Text(), ContainsSubstring("RoCE v1 only"));
  }
  SECTION("lossy") {
    host.flow_control["eth2"] = 0;
    Expect(kWarning, "lose packets", "dcb pfc set dev eth2");
  }
  SECTION("lossless, but not for this traffic class") {
    traffic_class.reset();
    Expect(kWarning, "priority 0", "--traffic-class 104");
  }
  SECTION("a driver that does not say") {
    host.flow_control.clear();
    Expect(kNote, "does not report", "mlnx_qos -i eth2");
  }
}

TEST_CASE_METHOD(HealthyHost, "InfiniBand needs a subnet manager and IPoIB") {
  Write(port + "link_layer", "InfiniBand\n");
  Remove(port + "gid_attrs");
  host.flow_control.clear();
  CHECK_THAT(Text(), ContainsSubstring("(InfiniBand) is active") && !ContainsSubstring("fix:"));
  SECTION("no subnet manager") {
    Write(port + "state", "2: INIT\n");
    Expect(kWarning, "subnet manager", "opensm");
  }
  SECTION("no cable") {
    Write(port + "state", "1: DOWN\n");
    Write(port + "phys_state", "2: Polling\n");
    Expect(kWarning, "Polling", "cable");
  }
  SECTION("no IPoIB") {
    Remove(device + "device/net");
    Expect(kWarning, "no network interface", "modprobe ib_ipoib");
  }
}

TEST_CASE_METHOD(HealthyHost, "iWARP needs neither flow control nor a large MTU") {
  Write(device + "node_type", "4: RNIC\n");
  Write("/sys/class/net/eth2/mtu", "1500\n");
  host.flow_control["eth2"] = 0;
  CHECK_THAT(Text(), ContainsSubstring("(iWARP) is active") && !ContainsSubstring("fix:"));
}

template <typename T>
std::string BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string Attribute(uint16_t type, std::string payload) {
  const nlattr header{static_cast<uint16_t>(sizeof(nlattr) + payload.size()), type};
  payload.resize(NLA_ALIGN(payload.size()));
  return BytesOf(header) + payload;
}

TEST_CASE("Flow control is read from a netlink reply, and from no part of one") {
  const std::string reply =
      BytesOf(nlmsghdr{.nlmsg_type = RTM_GETDCB}) + BytesOf(dcbmsg{}) + Attribute(DCB_ATTR_IFNAME, "eth22") +
      Attribute(DCB_ATTR_IEEE | NLA_F_NESTED, Attribute(DCB_ATTR_IEEE_ETS, BytesOf(ieee_ets{})) +
                                                  Attribute(DCB_ATTR_IEEE_PFC, BytesOf(ieee_pfc{8, 0x28})));
  CHECK(ParseFlowControl(reply) == 0x28);
  for (size_t size = 0; size < reply.size(); ++size) REQUIRE_FALSE(ParseFlowControl(reply.substr(0, size)));
  CHECK_FALSE(ReadFlowControl("lo"));
}

}  // namespace
}  // namespace farheap::doctor
