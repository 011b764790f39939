// The real server and client, on a simulated adapter with the limits of hardware.

#include <fcntl.h>

#include <list>
#include <thread>

#include "fabric/rdma/overdue_dials.h"
#include "fabric/rdma/verbs_setup.h"
#include "fabric/session/session.h"
#include "memserver/server.h"
#include "tests/fabric/simulated_adapter.h"
#include "tests/fabric/suite.h"
#include "tests/store/checked_store.h"

namespace farheap::fabric::test {
namespace {

using memserver::Listener;

// A server on a thread of the test. Its memory is not pinned, and costs nothing until it is touched.
class Donor {
 public:
  explicit Donor(uint64_t capacity) {
    REQUIRE(wire::StartCryptography());
    auto rdma = std::move(*Listener::Open(*ParseUrl("rdma://127.0.0.1:0"), Listener::Guard::kNone));
    auto tcp = std::move(*Listener::Open(*ParseUrl("tcp://127.0.0.1:0"), Listener::Guard::kNone));
    url_ = rdma->url();
    tcp_url_ = tcp->url();
    sessions_.emplace(std::make_unique<memserver::SlabPool>(std::move(*Mapping::Anonymous(capacity)),
                                                            rdma->RdmaDevices().at(0).regions,
                                                            std::move(*memserver::Background::Start())),
                      0, std::chrono::hours(1));
    server_.emplace(*sessions_, std::nullopt, std::move(*Poller::Create()));
    REQUIRE((server_->WatchBackground() && server_->AddListener(std::move(rdma)) &&
             server_->AddListener(std::move(tcp))));
    thread_ = std::jthread([this](const std::stop_token& stop) {
      while (!stop.stop_requested()) server_->Turn(Clock::now() + std::chrono::milliseconds(10));
    });
  }

  const Url& url() const { return url_; }
  const Url& tcp_url() const { return tcp_url_; }
  uint64_t used_bytes() const { return QueryStatus(tcp_url_, Patient())->used_bytes; }
  // It then wipes nothing when its clients end.
  const memserver::Counters& Stop() {
    thread_ = {};
    return sessions_->counters();
  }

 private:
  Url url_;
  Url tcp_url_;
  std::optional<memserver::SessionTable> sessions_;
  std::optional<memserver::Server> server_;
  std::jthread thread_;
};

// Returns those that were granted.
std::vector<SlabId> Borrow(Driver& client, uint64_t bytes) {
  for (uint64_t i = 0; i < bytes / kSlabBytes; ++i) client->Grant(0);
  std::vector<SlabId> slabs;
  for (const Completion& done : client.Collect(bytes / kSlabBytes)) {
    if (done.kind == Completion::Kind::kGranted) slabs.push_back(done.slab);
  }
  return slabs;
}

// Whether a new queue pair that comes with this ticket can read the slab.
bool CanRead(const Url& url, const Ticket& ticket, const SlabAccess& slab) {
  std::vector<std::byte> page(kPageSize);
  const auto connect = [&] {
    auto channel = ConnectVerbs(
        LookUp(url.host, url.port)->front(), Patient(), [&] { return ticket; },
        Clock::now() + std::chrono::minutes(1));
    REQUIRE(channel);
    return std::move(*channel);
  };
  std::unique_ptr<VerbsChannel> first = connect();
  const auto transport = std::move(*MakeVerbsTransport(std::move(first), connect(), page, Patient().silence));
  Inbox inbox;
  transport->Start({.priority = Priority::kDemand, .local = page}, slab, inbox);
  WaitUntil([&] { return !transport->Advance(Clock::now(), true, inbox) || !inbox.completions.empty(); });
  return !inbox.completions.empty();
}

TEST_CASE("a donor of a terabyte lends all of it to 64 clients, and one with 256 GiB resumes in a second") {
  if (std::getenv("FARHEAP_TEST_SANITIZER") != nullptr) {
    std::puts("SKIP a donor of a terabyte: a sanitizer has no room for the mapping");
    return;
  }
  constexpr uint64_t kCapacity = 1024 * kGiB;
  Donor donor(kCapacity);
  std::list<Driver> clients;
  Driver& large = clients.emplace_back(donor.url());
  const std::vector<SlabId> slabs = Borrow(large, 256 * kGiB);
  REQUIRE(slabs.size() * kSlabBytes == 256 * kGiB);
  while (clients.size() < 64)
    CHECK(Borrow(clients.emplace_back(donor.url()), 12 * kGiB).size() * kSlabBytes == 12 * kGiB);
  for (Driver& client : clients) {
    while (!Borrow(client, kGiB / 4).empty()) {
    }
  }
  CHECK(donor.used_bytes() == kCapacity);
  CHECK(adapter::Count().regions < 5000);

  large.WritePage({slabs.back(), 0}, 1);
  const adapter::Counts before = adapter::Count();
  REQUIRE(large.Resume(donor.url()));
  const adapter::Counts after = adapter::Count();
  CHECK(after.time - before.time < std::chrono::seconds(1));
  CHECK(after.slab_registrations == before.slab_registrations);
  CHECK(IsPainted(large.Read({slabs.back(), 0}), 1));
  CHECK(donor.used_bytes() == kCapacity);
  std::printf("%zu regions; resumed in %ld ms of simulated time\n", after.regions,
              (after.time - before.time) / std::chrono::milliseconds(1));
  donor.Stop();
}

TEST_CASE("a slow registration holds up no other client") {
  const Donor donor(16 * kMiB);
  Driver other(donor.url());
  Driver slow(donor.url());
  const SlabId slab = other.Grant();
  other.WritePage({slab, 0}, 1);
  adapter::HoldRegistrations(true);
  slow->Grant(0);
  WaitUntil([&] { return slow->Poll({}) && adapter::HeldRegistrations() == 1; });
  CHECK(other.Resume(donor.url()));
  CHECK(IsPainted(other.Read({slab, 0}), 1));
  CHECK(Driver(donor.tcp_url()).TryGrant());
  adapter::HoldRegistrations(false);
  CHECK(slow.Collect(1)[0].kind == Completion::Kind::kGranted);
}

TEST_CASE("a failed registration is counted, and its cause is given once") {
  Donor donor(16 * kMiB);
  Driver client(donor.url());
  const CapturedLog log;
  adapter::LimitRegions(0);
  const bool granted = client.TryGrant() || client.TryGrant();
  adapter::LimitRegions(adapter::kRegions);
  CHECK_FALSE(granted);
  CHECK(client->server().cannot_lend);
  CHECK(Borrow(client, 32 * kMiB).size() == 8);
  CHECK_FALSE(client->server().cannot_lend);
  CHECK(donor.Stop().refusals == 2 + 8);
  REQUIRE(log.Lines().size() == 1);
  CHECK_THAT(log.Lines()[0], ContainsSubstring("memory regions") && !ContainsSubstring("memlock"));
}

TEST_CASE("a slab in a region that its client can still reach is lent to nobody else") {
  Donor donor(128 * kMiB);  // Its blocks have up to four slabs.
  Driver first(donor.url());
  const std::vector<SlabId> slabs = Borrow(first, 8 * kSlabBytes);
  const auto token = first->resume_token();
  const SlabAccess released = token->slabs[static_cast<size_t>(slabs[7])].access;
  REQUIRE(released.remote_key == token->slabs[static_cast<size_t>(slabs[4])].access.remote_key);
  first.WritePage({slabs[7], 0}, 1);
  first.Release(slabs[7]);
  Driver second(donor.url());
  const auto holds_it = [&] {
    return std::ranges::count(second->resume_token()->slabs, released.address,
                              [](const auto& slab) { return slab.access.address; }) > 0;
  };
  Borrow(second, 128 * kMiB);
  CHECK_FALSE(holds_it());

  REQUIRE(first.Grant() == slabs[7]);
  CHECK(IsZero(first.Read({slabs[7], 0})));
  first.WritePage({slabs[7], 0}, 2);
  CHECK(CanRead(donor.url(), token->tickets->Next(), released));
  for (size_t i = 4; i < 8; ++i) first.Release(slabs[i]);
  for (const SlabId slab : Borrow(second, 4 * kSlabBytes)) CHECK(IsZero(second.Read({slab, 0})));
  CHECK(holds_it());
  CHECK_FALSE(CanRead(donor.url(), token->tickets->Next(), released));
  donor.Stop();
}

TEST_CASE("a ticket that was seen on the wire opens nothing") {
  const Donor donor(16 * kMiB);
  Driver client(donor.url());
  client.Grant();
  const SlabAccess slab = client->resume_token()->slabs[0].access;
  Ticket seen;
  std::memcpy(static_cast<void*>(&seen), adapter::LastPrivateData().data(), sizeof seen);
  CHECK_FALSE(CanRead(donor.url(), seen, slab));
  ++seen.number;
  CHECK_FALSE(CanRead(donor.url(), seen, slab));
  CHECK_FALSE(CanRead(donor.url(), {}, slab));
  CHECK(CanRead(donor.url(), client->resume_token()->tickets->Next(), slab));
}

TEST_CASE("a demand read does not wait behind writes") {
  const Donor donor(16 * kMiB);
  Driver client(donor.url());
  const SlabId slab = client.Grant();
  client.WritePage({slab, 0}, 1);
  adapter::HoldWrites(true);
  client->Write({slab, kMiB}, client.buffer(kMiB, kMiB), 0);
  REQUIRE(client->Poll({}));
  CHECK(IsPainted(client.Read({slab, 0}), 1));
  adapter::HoldWrites(false);
  CHECK(client.Collect(1)[0].kind == Completion::Kind::kWritten);
}

TEST_CASE("pages take few work requests, doorbells and completions") {
  const Donor donor(64 * kMiB);
  CheckedStore store({.servers = {donor.url().ToString()}});
  const auto cost = [](const std::function<void()>& work) {
    const adapter::Counts before = adapter::Count();
    work();
    const adapter::Counts after = adapter::Count();
    return std::array{after.work_requests - before.work_requests, after.doorbells - before.doorbells,
                      after.completions - before.completions};
  };
  const auto read = [&](size_t pages, Urgency urgency) {
    return cost([&] {
      store.StartReading(0, pages, urgency);
      store.FinishReading();
    });
  };
  for (const size_t count : cost([&] { store.Append(4096); })) CHECK(count <= 4096 / 16);
  CHECK(read(1, Urgency::kDemand) == std::array<size_t, 3>{1, 1, 1});
  CHECK(read(64, Urgency::kAhead) == std::array<size_t, 3>{1, 1, 1});
  CHECK(adapter::Count().strictly_ordered == 0);
  CHECK(adapter::Count().vectors.size() >= 4);
}

TEST_CASE("a listener whose address or device goes away comes back, with its sessions") {
  const rdma_cm_event_type event = GENERATE(RDMA_CM_EVENT_ADDR_CHANGE, RDMA_CM_EVENT_DEVICE_REMOVAL);
  const Donor donor(16 * kMiB);
  Driver client(donor.url());
  const SlabId slab = client.Grant();
  client.WritePage({slab, 0}, 1);
  adapter::Leave(event);
  client.AwaitBreak();
  CHECK_FALSE(client.Resume(donor.url()));
  adapter::Return();
  WaitUntil([&] { return static_cast<bool>(client.Resume(donor.url())); });
  CHECK(IsPainted(client.Read({slab, 0}), 1));
}

TEST_CASE("a session goes from RDMA to TCP and back, with the slabs that it got over either") {
  const Donor donor(16 * kMiB);
  Driver client(donor.url());
  std::vector<SlabId> slabs;
  for (const Url& next : {donor.tcp_url(), donor.url(), donor.tcp_url(), donor.url()}) {
    slabs.push_back(client.Grant());
    client.WritePage({slabs.back(), 0}, slabs.size());
    REQUIRE(client.Resume(next));
    for (size_t i = 0; i < slabs.size(); ++i) CHECK(IsPainted(client.Read({slabs[i], 0}), i + 1));
  }
}

TEST_CASE("a server that is slow to register a job's memory again does not use up its patience") {
  const Donor donor(16 * kMiB);
  CheckedStore store({.servers = {donor.url().ToString()}, .patience = std::chrono::seconds(2)});
  store.Append(2048);
  adapter::Leave(RDMA_CM_EVENT_DEVICE_REMOVAL);
  adapter::DelayRegistrations(std::chrono::milliseconds(800));
  adapter::Return();
  CHECK(store.ReadAll() == 0);
  adapter::DelayRegistrations({});
}

TEST_CASE("a job that names both uses TCP only while RDMA is down") {
  const Donor donor(32 * kMiB);
  const std::string rdma = donor.url().ToString();
  const std::string tcp = donor.tcp_url().ToString();
  const bool down_at_first = GENERATE(false, true);
  if (down_at_first) adapter::Leave(RDMA_CM_EVENT_ADDR_CHANGE);
  CheckedStore store({.servers = {tcp, rdma}});
  store.Append(2048);
  adapter::Return();
  store.UntilState(rdma, "up");
  store.Churn(100);
  adapter::Leave(RDMA_CM_EVENT_ADDR_CHANGE);
  store.RewriteAll();
  CHECK(store.ReadAll() == 0);
  CHECK(store.Report(tcp).state == "up");
  adapter::Return();
}

TEST_CASE("a job leaves an RDMA path that has gone silent, though its dial never returns") {
  const Donor donor(32 * kMiB);
  const std::string rdma = donor.url().ToString();
  const std::string tcp = donor.tcp_url().ToString();
  CheckedStore store({.servers = {rdma, tcp}, .patience = std::chrono::seconds(8)});
  store.UntilState(rdma, "up");
  store.Append(2048);
  const Duration before = adapter::Count().time;
  adapter::Silence(true);
  CHECK(store.ReadAll() == 0);
  CHECK(store.Report(tcp).state == "up");
  CHECK(adapter::Count().dials_under_way == 1);
  CHECK(adapter::Count().time - before < std::chrono::minutes(1));
  adapter::Silence(false);
  WaitUntil([] { return !HasRecentOverdueDial("127.0.0.1"); });
}

TEST_CASE("the next client gets other pages than those that a device being removed may still reach") {
  const auto arena = std::make_shared<Mapping>(std::move(*Mapping::Anonymous(kSlabBytes)));
  memserver::Block block{.arena = arena, .frames = arena->bytes(), .bytes = arena->bytes()};
  REQUIRE(block.Expose(*verbs::CreateDomain(*verbs::DeviceList(rdma_get_devices(nullptr)))));
  block.bytes[0] = std::byte{1};
  // Like a device, a pipe holds the physical page.
  int ends[2];
  REQUIRE(pipe(ends) == 0);
  const Fd reader(ends[0]);
  const Fd writer(ends[1]);
  const iovec first_byte{block.bytes.data(), 1};
  REQUIRE(vmsplice(writer.get(), &first_byte, 1, 0) == 1);
  adapter::FailDeregistrations(true);
  CHECK(block.Clean());
  adapter::FailDeregistrations(false);
  CHECK(std::exchange(block.frames[0], std::byte{2}) == std::byte{0});
  std::byte seen{};
  CHECK((read(reader.get(), &seen, 1) == 1 && seen == std::byte{1}));
}

TEST_CASE("the queues of a session pin little enough for many servers under the usual memlock limit") {
  const Donor donor(16 * kMiB);
  const size_t before = adapter::Count().queue_bytes;
  const Driver client(donor.url());
  // These are the server's as well as the client's.
  CHECK(adapter::Count().queue_bytes - before <= 128 * kKiB);
}

}  // namespace
}  // namespace farheap::fabric::test
