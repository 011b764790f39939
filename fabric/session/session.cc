#include "fabric/session/session.h"

#include <algorithm>
#include <atomic>

#include "common/base/log.h"

namespace farheap::fabric {
namespace {

// How often a caller that spins pays a system call to look for messages.
constexpr Duration kListenWhileAsking = std::chrono::microseconds(50);
constexpr Duration kListenWhileIdle = std::chrono::milliseconds(5);

}  // namespace

Session::Session(std::unique_ptr<Transport> transport, Poller poller, ResumeToken resume_token,
                 uint64_t incarnation, const wire::Capacity& capacity, Duration silence,
                 const wire::About& about)
    : poller_(std::move(poller)),
      transport_(std::move(transport)),
      resume_token_(std::move(resume_token)),
      access_still_valid_(about.access_id == 0 || about.access_id == resume_token_.access_id),
      server_{.incarnation = incarnation},
      silence_(silence) {
  for (uint32_t id = 0; id < resume_token_.slabs.size(); ++id) {
    if (resume_token_.slabs[id].held) continue;
    resume_token_.slabs[id] = {};
    unused_ids_.push_back(id);
  }
  resume_token_.access_id = about.access_id;
  server_.grace = std::chrono::milliseconds(std::min<uint64_t>(about.grace_ms, UINT64_C(1) << 40U));
  server_.can_reserve = about.revision >= 2;
  Note(capacity);
  transport_->control().Send(wire::Watch{});
}

Session::~Session() {
  if (!transport_) return;
  transport_->control().Send(wire::Goodbye{});
  transport_->Finish();
}

void Session::AskForSlabsAgain() {
  for (uint32_t first = 0; first < resume_token_.slabs.size(); first += wire::ReclaimMany::kSlabs) {
    wire::ReclaimMany many{first};
    for (uint32_t index = 0; index < wire::ReclaimMany::kSlabs; ++index) {
      if (!Holds(SlabId{first + index})) continue;
      access_still_valid_ ? many.Add(index) : Ask(wire::Reclaim{first + index});
    }
    if (access_still_valid_) Ask(many);
  }
  Ask(wire::ReclaimedAll{});
}

Status Session::Reclaim(const ConnectOptions& options) {
  AskForSlabsAgain();
  SilenceTimer patience(options.timeout);
  while (true) {
    server_changed_ = false;
    const uint64_t answers = answers_;
    const std::optional<Duration> longest = PrepareToSleep();
    if (options.progress && answers_ != answers) *options.progress = Clock::now();
    if (!transport_) return failure_;
    if (requests_.empty()) return {};
    const Time now = Clock::now();
    if (patience.Expired(now, true, answers_)) Fail(patience.error());
    static_cast<void>(
        WaitFor(wake_fd(), EPOLLIN, std::min(now + longest.value_or(options.timeout), *patience.deadline())));
  }
}

void Session::Read(RemoteAddress from, std::span<std::byte> into, uint64_t tag, Priority priority) {
  Start({Completion::Kind::kRead, priority, from, into, tag});
}

void Session::Write(RemoteAddress to, std::span<const std::byte> from, uint64_t tag) {
  Start({Completion::Kind::kWritten,
         Priority::kBulk,
         to,
         {const_cast<std::byte*>(from.data()), from.size()},
         tag});
}

bool Session::Holds(SlabId slab) const {
  const auto id = static_cast<uint32_t>(slab);
  return id < resume_token_.slabs.size() && resume_token_.slabs[id].held;
}

void Session::Start(const Transfer& transfer) {
  if (!transport_) return;
  if (!Holds(transfer.remote.slab) || transfer.local.empty() ||
      transfer.remote.offset + transfer.local.size() > kSlabBytes) {
    return Fail({"a transfer lies outside the slabs granted", EFAULT});
  }
  transport_->Start(transfer, resume_token_.slabs[static_cast<uint32_t>(transfer.remote.slab)].access,
                    inbox_);
}

void Session::Grant(uint64_t tag) {
  if (unused_ids_.empty()) {
    unused_ids_.push_back(resume_token_.slabs.size());
    resume_token_.slabs.emplace_back();
  }
  Ask(wire::Grant{unused_ids_.back()}, tag);
  unused_ids_.pop_back();
}

void Session::Release(SlabId slab) {
  if (!Holds(slab)) return Fail({"a slab was released that is not held", EFAULT});
  const auto id = static_cast<uint32_t>(slab);
  resume_token_.slabs[id] = {};
  unused_ids_.push_back(id);
  Ask(wire::Release{id});
}

void Session::ReportStuck(bool stuck) { Ask(wire::Stuck{stuck}); }

void Session::Ask(const wire::Message& message, uint64_t tag) { requests_.Push({message, tag}); }

void Session::Advance(Time now) {
  if (!transport_) return;
  const bool listen = now - last_listened_ >= (requests_.empty() ? kListenWhileIdle : kListenWhileAsking);
  if (listen) last_listened_ = now;
  while (requests_sent_ < std::min(requests_.size(), wire::kMaxOpenRequests)) {
    transport_->control().Send(requests_[requests_sent_++].message);
  }
  Status status = transport_->Advance(now, listen, inbox_);
  while (status && !inbox_.messages.empty()) status = Take(inbox_.messages.Pop());
  if (!status) return Fail(status.error());
  if (listen) {
    const bool responsive = !silence_.Expired(now, !requests_.empty(), answers_);
    server_changed_ |= std::exchange(server_.responsive, responsive) != responsive;
  }
}

Status Session::Take(const wire::Message& message) {
  if (const auto* answer = std::get_if<wire::Answer>(&message)) return TakeAnswer(*answer);
  const auto* notice = std::get_if<wire::Notice>(&message);
  if (notice == nullptr) return UnexpectedMessage();
  Note(*notice);
  transport_->control().Send(wire::Watch{});
  return {};
}

Status Session::TakeAnswer(const wire::Answer& answer) {
  if (requests_sent_ == 0) return UnexpectedMessage();
  const Request request = requests_.Pop();
  --requests_sent_;
  ++answers_;
  Note(answer.capacity);
  const auto* reclaim = std::get_if<wire::Reclaim>(&request.message);
  if (!answer.granted && (reclaim != nullptr || std::holds_alternative<wire::ReclaimMany>(request.message)))
    return Error{"the server no longer has a slab that it granted", ESTALE};
  if (reclaim != nullptr) return Attach(reclaim->slab, answer);
  if (const auto* reserve = std::get_if<wire::Reserve>(&request.message)) {
    if (answer.granted) server_.reserved_slabs = reserve->slabs;
    inbox_.completions.Push({.kind = Completion::Kind::kReserved});
  }
  if (const auto* grant = std::get_if<wire::Grant>(&request.message)) {
    server_.cannot_lend = !answer.granted && answer.remote_key == wire::Answer::kCannotLend;
    if (answer.granted) {
      Status attached = Attach(grant->slab, answer);
      if (attached) inbox_.completions.Push({Completion::Kind::kGranted, SlabId{grant->slab}, request.tag});
      if (attached || attached.error().code != ENOMEM) return attached;
      // This process has no address space for the slab. A new connection would fail in the same way.
      static std::atomic<bool> logged = false;
      if (!logged.exchange(true)) Log(attached.error().message);
      Ask(wire::Release{grant->slab});
    }
    unused_ids_.push_back(grant->slab);
    inbox_.completions.Push({.kind = Completion::Kind::kRefused, .tag = request.tag});
  }
  return {};
}

Status Session::Attach(uint32_t slab, const wire::Answer& answer) {
  SlabAccess& access = resume_token_.slabs[slab].access;
  access.address = answer.address;
  access.remote_key = answer.remote_key;
  return transport_->Attach(access);
}

void Session::Note(const wire::Capacity& capacity) {
  server_.capacity_bytes = capacity.capacity_bytes;
  server_.free_bytes = capacity.free_bytes;
  server_.draining = capacity.draining;
  server_changed_ = true;
}

void Session::Fail(const Error& error) {
  if (!transport_) return;
  transport_.reset();
  failure_ = error;
}

void Session::Break() { Fail({"the connection was given up", ECONNABORTED}); }

Result<size_t> Session::Poll(std::span<Completion> done) {
  Advance(Clock::now());
  if (!transport_) return failure_;
  server_changed_ = false;
  const size_t count = std::min(done.size(), inbox_.completions.size());
  for (Completion& completion : done.first(count)) {
    completion = inbox_.completions.Pop();
    if (completion.kind == Completion::Kind::kGranted)
      resume_token_.slabs[static_cast<uint32_t>(completion.slab)].held = true;
  }
  return count;
}

std::optional<Duration> Session::PrepareToSleep() {
  const Time now = Clock::now();
  // Both this call and the first Poll after the sleep must look for messages.
  last_listened_ = now - kListenWhileIdle;
  Advance(now);
  last_listened_ = now - kListenWhileIdle;
  if (!transport_ || server_changed_ || !inbox_.completions.empty()) return Duration::zero();

  const Result<std::optional<Time>> transfers = transport_->PrepareToSleep(poller_);
  if (!transfers) {
    Fail(transfers.error());
    return Duration::zero();
  }
  const std::optional<Time> deadline =
      Earlier(*transfers, server_.responsive ? silence_.deadline() : std::nullopt);
  if (!deadline) return std::nullopt;
  return std::max(*deadline - now, Duration::zero());
}

}  // namespace farheap::fabric
