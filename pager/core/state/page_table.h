#pragma once

#include <algorithm>
#include <array>
#include <type_traits>
#include <vector>

#include "common/base/units.h"
#include "pager/core/state/page.h"

namespace farheap {

// What the page tables of one job have in common.
class PageTableOwner {
 public:
  // A table has taken its own copy of an entry, or the last table has let go of one.
  virtual void OnCopied(const Page& page) = 0;
  virtual void OnFreed(const Page& page) = 0;

 protected:
  ~PageTableOwner() = default;

 private:
  friend class PageTable;
  uint64_t last_epoch_ = 0;
};

// The pages of one address space, in a radix tree. A lone page costs less than a kilobyte.
//
// After a fork, parent and child hold the same nodes. A table copies a node when it first changes it, so only
// Get and ForEach give pages that can be changed.
class PageTable {
 public:
  static constexpr PageCount kLeafPages = 32;

  explicit PageTable(PageTableOwner& owner) : owner_(owner) { NextEpoch(); }
  PageTable(const PageTable&) = delete;
  PageTable& operator=(const PageTable&) = delete;
  ~PageTable() { Release(root_); }

  // Null stands for an untouched page. The pointer lasts until this table is next changed.
  const Page* Find(PageNumber number) const {
    const Leaf* leaf = FindLeaf(number);
    return leaf != nullptr ? &leaf->At(number) : nullptr;
  }
  PageState StateOf(PageNumber number) const {
    const Page* page = Find(number);
    return page != nullptr ? page->state() : PageState::kUntouched;
  }
  // True if the page's entry is known to be in no other table.
  bool HoldsAlone(PageNumber number) const {
    const Leaf* leaf = FindLeaf(number);
    return leaf != nullptr && last_.alone && leaf->holders == 1;
  }
  // The reference lasts until Prune, a fork or a merge.
  Page& Get(PageNumber number) {
    Leaf*& leaf = OwnTwig(number).ChildAt(number);
    return (leaf != nullptr && leaf->holders == 1 && leaf->epoch == epoch_ ? *leaf : Own(leaf)).At(number);
  }
  // Counts first touches in the same 2 MiB.
  uint32_t& TouchesNear(PageNumber number) { return OwnTwig(number).touches[Index(number) / 512 % 2]; }

  // Calls `visit(PageNumber, const Page&)` in order for each page that is not untouched, until it returns
  // false. Returns the number at which that happened, or else the end of the range. `visit` may call Get.
  template <typename Visit>
  PageNumber VisitWhile(PageRange range, Visit visit) const {
    PageNumber stopped = range.end;
    VisitNode(root_, PageNumber{}, range.Clip(kAllPages), [&](PageNumber number, const Page& page) {
      if (page.is(PageState::kUntouched) || visit(number, page)) return true;
      stopped = number;
      return false;
    });
    return stopped;
  }
  template <typename Visit>
  void VisitAll(PageRange range, Visit visit) const {
    VisitWhile(range, [&](PageNumber number, const Page& page) {
      visit(number, page);
      return true;
    });
  }
  // The same with `change(PageNumber, Page&)`.
  template <typename Change>
  void ForEach(PageRange range, Change change) {
    VisitAll(range, [&](PageNumber number, const Page&) { change(number, Get(number)); });
  }

  // Frees the parts of the tree in and around `range` that hold only untouched pages.
  void Prune(PageRange range);
  // Makes this empty table a copy of another, at once.
  void ForkFrom(PageTable& parent);
  // From now on, Get marks each page that is present now as shared.
  void NoteFork();
  // Shares the nodes above `number` with another table, as far up as the two hold the same.
  void Merge(PageTable& other, PageNumber number);
  // Appends ranges that hold every page which Get has given since the last call.
  void TakeChanged(std::vector<PageRange>& ranges);
  // Each node counts in equal parts for those that hold it.
  double bytes() const;

 private:
  struct Node {
    uint32_t holders = 1;
    uint64_t epoch = 0;  // The epoch of the table that last made the node its own.
  };
  struct Leaf : Node {
    static constexpr int kBits = 5;
    Page& At(PageNumber number) { return pages[Index(number) % pages.size()]; }
    const Page& At(PageNumber number) const { return pages[Index(number) % pages.size()]; }
    std::array<Page, size_t{1} << kBits> pages;
  };
  template <typename Below, int kOwnBits>
  struct Branch : Node {
    using Child = Below;
    static constexpr int kBits = Child::kBits + kOwnBits;
    Child*& ChildAt(PageNumber number) { return children[(Index(number) >> Child::kBits) % children.size()]; }
    std::array<Child*, size_t{1} << kOwnBits> children{};
  };
  // The lowest branch. It covers 4 MiB.
  struct Twig : Branch<Leaf, 5> {
    std::array<uint32_t, 2> touches{};
  };
  using Root = Branch<Branch<Branch<Branch<Twig, 7>, 9>, 9>, 9>;
  static_assert(Root::kBits == kPageNumberBits && kLeafPages == 1 << Leaf::kBits);

  // Look-ups come in runs, so the last twig is remembered.
  struct LastTwig {
    uint64_t key = UINT64_MAX;
    Twig* twig = nullptr;
    bool alone = false;  // No other table holds it or a node above it.
    bool owned = false;  // It is also of this epoch.
  };

  const Leaf* FindLeaf(PageNumber number) const {
    if (last_.key != Index(number) >> Twig::kBits) FindTwig(number);
    return last_.twig != nullptr ? last_.twig->ChildAt(number) : nullptr;
  }
  Twig& OwnTwig(PageNumber number) {
    if (last_.key != Index(number) >> Twig::kBits || !last_.owned) OwnPath(number);
    return *last_.twig;
  }
  // Calls `visit(child, its first page)` for the children that overlap the range, until it returns false.
  template <typename Parent, typename Visit>
  static bool VisitChildren(Parent& node, PageNumber base, PageRange range, const Visit& visit) {
    constexpr int kShift = Parent::Child::kBits;
    for (size_t i = (std::max(range.begin, base) - base).value() >> kShift; i < node.children.size(); ++i) {
      const PageNumber first = base + PageCount{i << kShift};
      if (first >= range.end) break;
      if (node.children[i] != nullptr && !visit(node.children[i], first)) return false;
    }
    return true;
  }
  template <typename Kind, typename Visit>
  static bool VisitNode(const Kind* node, PageNumber base, PageRange range, const Visit& visit) {
    if (node == nullptr) return true;
    if constexpr (std::is_same_v<Kind, Leaf>) {
      range = range.Clip({base, base + kLeafPages});
      for (PageNumber number = range.begin; number < range.end; ++number) {
        if (!visit(number, node->At(number))) return false;
      }
      return true;
    } else {
      return VisitChildren(*node, base, range, [&](const auto* child, PageNumber first) {
        return VisitNode(child, first, range, visit);
      });
    }
  }

  void NextEpoch();
  void FindTwig(PageNumber number) const;
  void OwnPath(PageNumber number);
  Leaf& Own(Leaf*& leaf);
  template <typename Kind>
  Kind& Own(Kind*& node);
  void Release(Root* root);
  template <typename Kind>
  void ReleaseNode(Kind* node);
  template <typename Kind>
  bool PruneNode(Kind*& node, PageNumber base, PageRange range);
  template <typename Kind>
  bool MergeNode(Kind*& own, Kind* other, PageNumber number);
  template <typename Kind>
  void FindChanged(const Kind& node, PageNumber base, std::vector<PageRange>& ranges) const;
  template <typename Kind>
  static double BytesOf(const Kind* node);

  PageTableOwner& owner_;
  Root* root_ = nullptr;
  mutable LastTwig last_;
  // Epochs are numbered across the job. A leaf from before one of these has not been told of that event.
  uint64_t epoch_ = 0;
  uint64_t forked_at_ = 0;
  uint64_t inherited_at_ = 0;
  uint64_t changes_taken_at_ = 0;
};

}  // namespace farheap
