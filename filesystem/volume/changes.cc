#include "filesystem/volume/changes.h"

#include <algorithm>
#include <cstring>

namespace farheap::fs {
namespace {

using Kind = Change::Kind;

// Past the end of every file.
constexpr uint64_t kBeyond = uint64_t{1} << 63;

size_t LengthInFirstPage(ByteRange bytes) {
  return std::min(bytes.size(), kPageSize - bytes.begin % kPageSize);
}

}  // namespace

void Changes::Start(File& file, Change change) {
  Job job{.change = std::move(change)};
  if (job.change.kind == Kind::kResize) {
    job.new_size = job.change.bytes.begin;
    job.change.bytes.end = kBeyond;
  }
  if (!waiting_.contains(&file) && Advance(file, job)) return job.change.done(job.error);
  if (job.change.data != nullptr) {
    job.copy.assign(job.change.data, job.change.data + job.change.bytes.size());
    job.change.data = job.copy.data();
    copied_bytes_ += job.copy.size();
  }
  waiting_[&file].push_back(std::move(job));
}

bool Changes::Resume() {
  bool finished = false;
  for (auto queue = waiting_.begin(); queue != waiting_.end();) {
    auto& [file, jobs] = *queue;
    for (; !jobs.empty() && Advance(*file, jobs.front()); jobs.pop_front()) {
      const Job& job = jobs.front();
      copied_bytes_ -= job.copy.size();
      job.change.done(job.error);
      finished = true;
    }
    queue = jobs.empty() ? waiting_.erase(queue) : std::next(queue);
  }
  return finished;
}

bool Changes::Advance(File& file, Job& job) {
  switch (job.change.kind) {
    case Kind::kWrite:
    case Kind::kWriteBack:
      return Write(file, job);
    case Kind::kPunch:
      return Clear(file, job);
    case Kind::kResize:
      if (job.new_size <= file.size && !Clear(file, job)) return false;
      if (job.error == 0) file.size = job.new_size;
      break;
    case Kind::kReserve:
    case Kind::kReserveAndGrow:
      job.error = Reserve(file, job.change.bytes);
      if (job.error == 0 && job.change.kind == Kind::kReserveAndGrow) {
        file.size = std::max(file.size, job.change.bytes.end);
      }
      break;
  }
  return true;
}

bool Changes::Write(File& file, Job& job) {
  ByteRange& rest = job.change.bytes;
  while (!rest.empty()) {
    const size_t length = LengthInFirstPage(rest);
    const std::optional<int> error = Patch(file, job, length);
    if (!error) return false;
    if (*error != 0) {
      job.error = *error;
      if (job.change.kind == Kind::kWrite) break;
      account_.Mark(file, rest.begin / kPageSize, FilePage::Refused());
    }
    job.old.reset();
    job.change.data += length;
    rest.begin += length;
    file.size = std::max(file.size, rest.begin);
  }
  return true;
}

bool Changes::Clear(File& file, Job& job) {
  ByteRange& rest = job.change.bytes;
  while (!rest.empty()) {
    const size_t length = LengthInFirstPage(rest);
    if (length == kPageSize) {
      account_.Erase(file, {rest.begin / kPageSize, rest.end / kPageSize});
      rest.begin = RoundDownToPage(rest.end);
      continue;
    }
    if (rest.begin < file.size && file.pages.At(rest.begin / kPageSize).stored()) {
      const std::optional<int> error = Patch(file, job, length);
      if (!error) return false;
      // A lost page stays lost, which is no reason to keep the rest of the file.
      if (*error == ENOSPC) {
        job.error = ENOSPC;
        break;
      }
    }
    job.old.reset();
    rest.begin += length;
  }
  return true;
}

std::optional<int> Changes::Patch(File& file, Job& job, size_t length) {
  const uint64_t at = job.change.bytes.begin;
  const std::byte* data = job.change.data;
  const FilePage old = file.pages.At(at / kPageSize);
  const bool replaces_all = at % kPageSize == 0 && (length == kPageSize || at + length >= file.size);
  if (!replaces_all && !old.zeros()) {
    if (!job.old) FetchOldPage(file, job);
    if (job.old->state == OldPage::State::kFetching) return std::nullopt;
    if (job.old->state == OldPage::State::kLost) return EIO;
  }
  const SpaceAccount::Verdict verdict = account_.Admit(old);
  if (verdict == SpaceAccount::Verdict::kWait) return std::nullopt;
  if (verdict == SpaceAccount::Verdict::kFull) return ENOSPC;

  if (length == kPageSize) {
    account_.Write(file, at / kPageSize, PageBytes(data, kPageSize));
    return 0;
  }
  PageBuffer page = job.old ? job.old->bytes : PageBuffer{};
  if (data != nullptr) {
    std::memcpy(&page[at % kPageSize], data, length);
  } else {
    std::memset(&page[at % kPageSize], 0, length);
  }
  account_.Write(file, at / kPageSize, page);
  return 0;
}

void Changes::FetchOldPage(const File& file, Job& job) {
  job.old = std::make_unique<OldPage>();
  const uint64_t first = RoundDownToPage(job.change.bytes.begin);
  reads_.Start(file, {first, first + kPageSize},
               [old = job.old.get()](bool intact, std::span<const iovec> parts) {
                 old->state = intact ? OldPage::State::kHere : OldPage::State::kLost;
                 if (!parts.empty()) std::memcpy(old->bytes.data(), parts[0].iov_base, parts[0].iov_len);
               });
}

int Changes::Reserve(File& file, ByteRange bytes) {
  const Range<uint64_t> numbers{bytes.begin / kPageSize, RoundUpToPage(bytes.end) / kPageSize};
  if (numbers.size() - file.pages.CountUsed(numbers) > account_.FreePages()) return ENOSPC;
  for (uint64_t number = numbers.begin; number < numbers.end; ++number) {
    if (file.pages.At(number).hole()) account_.Mark(file, number, FilePage::Reserved());
  }
  return 0;
}

}  // namespace farheap::fs
