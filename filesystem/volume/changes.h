#pragma once

#include <array>
#include <functional>
#include <list>
#include <memory>
#include <unordered_map>
#include <vector>

#include "filesystem/volume/reads.h"
#include "filesystem/volume/space_account.h"

namespace farheap::fs {

// One change to a file's data.
struct Change {
  enum class Kind {
    kWrite,      // Stops at the first page that fails.
    kWriteBack,  // The program has been told that it succeeded, so a page that fails becomes unreadable.
    kPunch,
    kResize,  // To `bytes.begin`.
    kReserve,
    kReserveAndGrow,
  };

  Kind kind;
  ByteRange bytes;
  const std::byte* data = nullptr;
  // Takes an errno value or zero.
  std::function<void(int error)> done;
};

// Carries out the changes of each file in order. A stored page never changes, so a change to part of one
// fetches it and stores another. A file that waits, for that or for room, holds up no other.
class Changes {
 public:
  Changes(SpaceAccount& account, Reads& reads) : account_(account), reads_(reads) {}

  // Usually finishes at once. If not, it keeps a copy of the data, and `file` must live until it is done.
  void Start(File& file, Change change);
  // Goes on with those that wait. True if any has finished.
  bool Resume();

  bool idle() const { return waiting_.empty(); }
  size_t copied_bytes() const { return copied_bytes_; }

 private:
  using PageBuffer = std::array<std::byte, kPageSize>;

  // What the page at a job's position held before.
  struct OldPage {
    enum class State { kFetching, kHere, kLost } state = State::kFetching;
    PageBuffer bytes{};
  };

  struct Job {
    Change change;  // Its range and data shrink to what is left.
    uint64_t new_size = 0;
    int error = 0;
    std::vector<std::byte> copy;
    std::unique_ptr<OldPage> old;
  };

  // Each of these returns false if the job has to wait.
  bool Advance(File& file, Job& job);
  bool Write(File& file, Job& job);
  bool Clear(File& file, Job& job);
  // Puts `length` bytes, or zeros if there is no data, at the job's position. Returns an errno value or
  // zero, and nothing if the job has to wait.
  std::optional<int> Patch(File& file, Job& job, size_t length);
  void FetchOldPage(const File& file, Job& job);
  int Reserve(File& file, ByteRange bytes);

  SpaceAccount& account_;
  Reads& reads_;
  std::unordered_map<File*, std::list<Job>> waiting_;
  size_t copied_bytes_ = 0;
};

}  // namespace farheap::fs
