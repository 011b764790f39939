#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netpacket/packet.h>

#include <map>
#include <set>

#include "tests/fabric/suite.h"

namespace farheap::fabric::test {
namespace {

constexpr uint8_t kTrafficClass = 26 << 2;

std::string Shell(const std::string& script) {
  Process shell({"sh", "-ec", "PATH=$PATH:/usr/sbin; " + script});
  const int status = shell.Wait();
  INFO(shell.Output());
  REQUIRE(status == 0);
  return shell.Output();
}

ConnectOptions Marked(const std::string& source) {
  ConnectOptions options = Patient();
  options.traffic_class = kTrafficClass;
  options.source_address = source;
  return options;
}

// The traffic classes, less their ECN bits, of the large IPv4 packets on one interface, by source address.
class Capture {
 public:
  explicit Capture(const char* interface) : socket_(socket(AF_PACKET, SOCK_DGRAM | SOCK_NONBLOCK, 0)) {
    const sockaddr_ll where{.sll_family = AF_PACKET,
                            .sll_protocol = htons(ETH_P_ALL),
                            .sll_ifindex = static_cast<int>(if_nametoindex(interface))};
    REQUIRE(bind(socket_.get(), reinterpret_cast<const sockaddr*>(&where), sizeof where) == 0);
  }

  std::map<std::string, std::set<int>> Classes() const {
    std::map<std::string, std::set<int>> classes;
    for (ip header{}; recv(socket_.get(), &header, sizeof header, 0) == sizeof header;) {
      if (header.ip_v == 4 && ntohs(header.ip_len) > 1000)
        classes[inet_ntoa(header.ip_src)].insert(header.ip_tos & 0xfc);
    }
    return classes;
  }

 private:
  Fd socket_;
};

void CheckPackets(const Url& listen, const std::string& source, const char* interface) {
  const Memserver server(listen);
  Driver client(server.url(), Marked(source));
  const SlabId slab = client.Grant();
  const Capture capture(interface);
  client.WritePage({slab, 0}, 1);
  CHECK(IsPainted(client.Read({slab, 0}), 1));
  const std::map<std::string, std::set<int>> expected{{source, {kTrafficClass}},
                                                      {listen.host, {kTrafficClass}}};
  CHECK(capture.Classes() == expected);
}

TEST_CASE("both ends of both TCP sockets have the traffic class, and the client's the source address") {
  const Memserver server(Scheme::kTcp);
  Driver client(server.url(), Marked("127.0.0.2"));
  const std::string port = std::to_string(server.url().port);
  CHECK(Shell("ss -Htn --tos 'sport = :" + port + " or dport = :" + port +
              "' | grep -c '127.0.0.2:.*tos:0x68'") == "4\n");
}

TEST_CASE("a source address that cannot be used is named") {
  const Memserver server(Scheme::kTcp);
  const Result<ServerStatus> status = QueryStatus(server.url(), Marked("::1"));
  REQUIRE_FALSE(status);
  CHECK_THAT(status.error().message, ContainsSubstring("source address ::1"));
}

TEST_CASE("packets in both directions carry the traffic class") {
  if (std::getenv("FARHEAP_TEST_VM") == nullptr) {
    return static_cast<void>(
        std::puts("SKIP the traffic class of packets: it makes devices, so it runs only in the VM"));
  }
  SECTION("over TCP") { CheckPackets({Scheme::kTcp, "127.0.0.1", 0}, "127.0.0.2", "lo"); }
  SECTION("over RoCEv2") {
    // Over the cable that traffic_class_test.sh lays.
    CheckPackets({Scheme::kRdma, "203.0.113.2", 0}, "203.0.113.1", "cable1");
  }
}

}  // namespace
}  // namespace farheap::fabric::test
