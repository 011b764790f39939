// A seeded schedule of faults on real servers, under a job that checks every byte.
//
//   FARHEAP_TEST_FAULTS  how many faults for each transport and mode
//   FARHEAP_TEST_SEED    which schedule
//   FARHEAP_TEST_LINK    in the test VM, the network device that leads to the RDMA servers

#include <csignal>
#include <cstdlib>
#include <map>

#include "common/text/number.h"
#include "tests/catch.h"
#include "tests/store/checked_store.h"
#include "tests/store/donor.h"

namespace farheap::testing {
namespace {

using std::chrono::milliseconds;

std::string Setting(const char* name, const char* otherwise = "") {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

struct Fault {
  std::string name;
  std::function<void(Donor&)> begin;
  std::function<void(Donor&)> end;
};

// The address at which the store has its session with the donor, or nothing.
std::string PathInUse(CheckedStore& store, const Donor& donor) {
  for (const std::string& url : donor.urls()) {
    if (store.Report(url).state == "up") return url;
  }
  return "";
}

// Until every donor is up, and every page has its full redundancy.
void UntilRedundant(CheckedStore& store, Donors& donors) {
  for (const Donor& donor : donors)
    store.UntilOutside(donor.url() + " to be up", [&] { return !PathInUse(store, donor).empty(); });
  store.UntilWhole();
}

// Cuts the path in use, and repairs it once the session has moved to the other.
Fault PathCut(CheckedStore& store) {
  const auto cut = [&store](Donor& donor) {
    const std::string used = PathInUse(store, donor);
    Proxy* proxy = donor.ProxyOf(used);
    if (proxy == nullptr || used.empty()) return;
    proxy->Set(Proxy::Link::kCut);
    store.Churn(20);
    if (donor.urls().size() > 1) {
      store.UntilOutside("the other path", [&] {
        const std::string now = PathInUse(store, donor);
        return !now.empty() && now != used;
      });
    }
    proxy->Set(Proxy::Link::kUp);
  };
  return {"path cut", cut, [](Donor&) {}};
}

void UntilDrained(CheckedStore& store, Donor& donor) {
  try {
    store.UntilOutside("a drain", [&] { return !donor.process().Running(); });
  } catch (const std::runtime_error&) {
    for (const fabric::ClientStatus& client : donor.Status().clients) {
      WARN(client.name << " holds " << client.used_bytes << (client.connected ? "" : ", disconnected"));
    }
    throw;
  }
}

std::vector<Fault> ServerFaults(CheckedStore& store) {
  const auto until_noticed = [&store](Donor& donor) {
    store.Until(donor.url() + " to be down", [&] {
      return std::ranges::any_of(donor.urls(), [&](const std::string& url) {
        return store.Report(url).state == "reconnecting" || store.Report(url).state == "lost";
      });
    });
  };
  return {
      {"kill", &Donor::Kill,
       [=](Donor& donor) {
         until_noticed(donor);
         donor.Restart();
       }},
      {"restart",
       [=](Donor& donor) {
         donor.Kill();
         until_noticed(donor);
         donor.Restart();
       },
       [](Donor&) {}},
      {"stop", [](Donor& donor) { donor.process().Signal(SIGSTOP); },
       [](Donor& donor) { donor.process().Signal(SIGCONT); }},
      // A spoilt piece that nothing reads stays spoilt, and would add to the next faults.
      {"flip", [](Donor& donor) { donor.FlipBits(50); },
       [&store](Donor&) {
         store.ReadAll();
         store.RewriteAll();
       }},
      {"full", &Donor::Fill, &Donor::Unfill},
      {"drain", [](Donor& donor) { donor.process().Signal(SIGTERM); },
       [=, &store](Donor& donor) {
         UntilDrained(store, donor);
         REQUIRE(donor.process().Wait() == 0);
         until_noticed(donor);
         donor.Restart();
       }},
  };
}

std::vector<Fault> ProxyFaults() {
  const auto link = [](Proxy::Link state) { return [state](Donor& donor) { donor.proxy().Set(state); }; };
  const auto delay = [](int ms) { return [ms](Donor& donor) { donor.proxy().Delay(milliseconds(ms)); }; };
  return {{"cut", link(Proxy::Link::kCut), link(Proxy::Link::kUp)},
          {"silence", link(Proxy::Link::kSilent), link(Proxy::Link::kUp)},
          {"delay", delay(30), delay(0)}};
}

// These strike every server at once and end by themselves, since the job may be stalled until they do.
// The cut drops every packet: once a veth has been down, Soft-RoCE makes no connection over it, even a first.
std::vector<Fault> LinkFaults(const std::string& device, std::optional<Process>& running) {
  const auto fault = [&](const std::string& name, const std::string& begin, const std::string& end) {
    const std::string script = begin + " && echo begun && sleep 3 && " + end;
    return Fault{name,
                 [&running, script](Donor&) {
                   running.emplace(std::vector<std::string>{"sh", "-c", script}).WaitForOutput("begun");
                 },
                 [&running](Donor&) { REQUIRE(running->Wait() == 0); }};
  };
  const std::string netem = "tc qdisc add dev " + device + " root netem ";
  const std::string plain = "tc qdisc del dev " + device + " root";
  return {fault("link cut", netem + "loss 100%", plain), fault("packet loss", netem + "loss 2%", plain),
          fault("delay", netem + "delay 20ms", plain)};
}

TEST_CASE("no schedule of faults within the redundancy gives a wrong byte, a lost page or a hang") {
  const std::string transport = GENERATE(from_range(Transports()));
  const std::string mode = GENERATE("copies=2", "4+2");
  const uint64_t seed = *ParseCount(Setting("FARHEAP_TEST_SEED", "1"));
  const uint64_t wanted = *ParseCount(Setting("FARHEAP_TEST_FAULTS", "10"));
  const std::string link = Setting("FARHEAP_TEST_LINK");
  const Redundancy redundancy = *Redundancy::Parse(mode);
  CAPTURE(transport, mode, seed);

  Donors donors(transport, redundancy.pieces() + redundancy.spare, 24);
  for (size_t i = 1; i < donors.size() && transport != "shm"; i += 2) donors[i].AddSecondPath();
  const ScratchDirectory spill;
  StoreSettings settings = donors.Settings(mode);
  settings.spill_dir = spill.path();
  settings.patience = std::chrono::seconds(80);
  settings.source_address = Setting("FARHEAP_TEST_SOURCE_ADDRESS");
  settings.scrub.first_after = {};
  if (!link.empty()) WaitUntilOpenable(settings);  // A new link loses its first packets.
  CheckedStore store(settings, seed);
  store.Append((transport == "rdma" ? 2 : 9) * kMiB / kPageSize);
  // A store starts without the servers that are slow to answer, and its first pages then have less
  // redundancy.
  UntilRedundant(store, donors);

  std::optional<Process> link_fault;
  std::vector<Fault> faults = ServerFaults(store);
  if (transport != "shm") faults.push_back(PathCut(store));
  if (transport == "tcp") std::ranges::move(ProxyFaults(), std::back_inserter(faults));
  if (!link.empty()) std::ranges::move(LinkFaults(link, link_fault), std::back_inserter(faults));

  std::mt19937_64 random(seed);
  // Dealt like cards, so that even a short schedule has every kind.
  std::vector<const Fault*> deck;
  std::map<std::string, size_t> dealt;
  for (uint64_t done = 0; done < wanted;) {
    std::vector<Donor*> victims;
    for (Donor& donor : donors) victims.push_back(&donor);
    std::shuffle(victims.begin(), victims.end(), random);
    victims.resize(link.empty() ? std::min(1 + random() % redundancy.spare, wanted - done) : 1);

    std::vector<const Fault*> hand;
    std::string story = "faults from number " + std::to_string(done) + ":";
    for (const Donor* victim : victims) {
      if (deck.empty()) {
        for (const Fault& fault : faults) deck.push_back(&fault);
        std::shuffle(deck.begin(), deck.end(), random);
      }
      hand.push_back(deck.back());
      deck.pop_back();
      ++dealt[hand.back()->name];
      story += " " + hand.back()->name + " of " + victim->url();
    }
    INFO(story);
    for (size_t i = 0; i < hand.size(); ++i) {
      store.Churn(20);
      hand[i]->begin(*victims[i]);
    }
    store.ChurnFor(milliseconds(link.empty() ? random() % 40 : 2000));
    for (size_t i = 0; i < hand.size(); ++i) hand[i]->end(*victims[i]);
    UntilRedundant(store, donors);
    REQUIRE(store.ReadAll() == 0);
    done += hand.size();
  }
  std::string summary;
  for (const auto& [name, count] : dealt) summary += ", " + std::to_string(count) + " " + name;
  std::printf("%s, %s%s: %lu pages repaired, %lu wrong checksums, longest stall %s\n", transport.c_str(),
              mode.c_str(), summary.c_str(), store->Counters().pages_repaired,
              store->Counters().checksum_failures, FormatDuration(store.TakeLongestStall()).c_str());
}

}  // namespace
}  // namespace farheap::testing
