#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>

namespace farheap {

// Shares out work on the bytes of pages, and returns when all of it is done. So the caller's state needs no
// lock: an item only reads that state, and writes nothing but its own result.
//
// This class does every item on the calling thread. WorkerThreads uses more cores.
class Workers {
 public:
  static constexpr size_t kMost = 8;
  // An item of this many pages takes long enough to be worth handing to another core.
  static constexpr size_t kPagesInAnItem = 16;

  // `worker` is below kMost, and no two items that run at once have the same.
  using Work = std::function<void(size_t item, size_t worker)>;

  static Workers& OfCallingThread() {
    static Workers workers;
    return workers;
  }

  virtual ~Workers() = default;

  // How many could work at once now.
  virtual size_t count() const { return 1; }

  // Calls `work` once for each item, in any order. Together the items handle this many `pages`.
  template <typename Function>
  void ForEach(size_t items, size_t pages, const Function& work) {
    if (items > 1) return Share(items, pages, std::cref(work));
    for (size_t item = 0; item < items; ++item) work(item, 0);
  }

  // The same with one page for each call.
  template <typename Function>
  void ForEachPage(size_t pages, const Function& work) {
    ForEach((pages + kPagesInAnItem - 1) / kPagesInAnItem, pages, [&](size_t item, size_t worker) {
      for (size_t page = item * kPagesInAnItem; page < std::min(pages, (item + 1) * kPagesInAnItem); ++page)
        work(page, worker);
    });
  }

 private:
  virtual void Share(size_t items, size_t /*pages*/, const Work& work) {
    for (size_t item = 0; item < items; ++item) work(item, 0);
  }
};

}  // namespace farheap
