#include "pager/core/state/page_table.h"

#include <utility>

#include "common/base/check.h"

namespace farheap {

void PageTable::NextEpoch() {
  epoch_ = ++owner_.last_epoch_;
  last_ = {};
}

void PageTable::FindTwig(PageNumber number) const {
  last_ = {.key = Index(number) >> Twig::kBits, .alone = true};
  const auto note = [&](auto* node) {
    last_.alone = last_.alone && node != nullptr && node->holders == 1;
    return node;
  };
  const auto down = [&](auto* node) { return note(node != nullptr ? node->ChildAt(number) : nullptr); };
  if (kAllPages.Contains(number)) last_.twig = down(down(down(down(note(root_)))));
}

void PageTable::OwnPath(PageNumber number) {
  const auto down = [&](auto& node) -> auto& { return Own(node.ChildAt(number)); };
  last_ = {Index(number) >> Twig::kBits, &down(down(down(down(Own(root_))))), true, true};
}

template <typename Kind>
Kind& PageTable::Own(Kind*& node) {
  if (node == nullptr) {
    node = new Kind;
  } else if (node->holders > 1) {
    Kind* copy = new Kind(*node);
    --std::exchange(node, copy)->holders;
    copy->holders = 1;
    if constexpr (std::is_same_v<Kind, Leaf>) {
      for (const Page& page : copy->pages) owner_.OnCopied(page);
    } else {
      for (auto* child : copy->children) {
        if (child != nullptr) ++child->holders;
      }
    }
  }
  node->epoch = epoch_;
  return *node;
}

PageTable::Leaf& PageTable::Own(Leaf*& leaf) {
  const uint64_t before = leaf != nullptr ? leaf->epoch : epoch_;
  Own<Leaf>(leaf);
  if (before >= forked_at_) return *leaf;
  for (Page& page : leaf->pages) {
    if (!page.present() && !page.is(PageState::kEvicting)) continue;
    page.shared_ = true;
    // A fork leaves out only what the program has told it to.
    if (before < inherited_at_) page.may_be_zeros_ = true;
  }
  return *leaf;
}

void PageTable::Release(Root* root) { ReleaseNode(root); }

template <typename Kind>
void PageTable::ReleaseNode(Kind* node) {
  if (node == nullptr || --node->holders > 0) return;
  if constexpr (std::is_same_v<Kind, Leaf>) {
    for (const Page& page : node->pages) owner_.OnFreed(page);
  } else {
    for (auto* child : node->children) ReleaseNode(child);
  }
  delete node;
}

void PageTable::Prune(PageRange range) {
  last_ = {};
  if (root_ != nullptr) PruneNode(root_, PageNumber{}, range.Clip(kAllPages));
}

// True if the node has gone.
template <typename Kind>
bool PageTable::PruneNode(Kind*& node, PageNumber base, PageRange range) {
  if (node->holders > 1) return false;
  bool empty = false;
  if constexpr (std::is_same_v<Kind, Leaf>) {
    empty = std::ranges::all_of(node->pages, [](const Page& page) { return page.is(PageState::kUntouched); });
  } else {
    if constexpr (std::is_same_v<Kind, Twig>) node->touches = {};
    bool freed = false;
    VisitChildren(*node, base, range, [&](auto*& child, PageNumber first) {
      freed = PruneNode(child, first, range) || freed;
      return true;
    });
    empty = freed && std::ranges::all_of(node->children, [](const auto* child) { return child == nullptr; });
  }
  if (empty) delete std::exchange(node, nullptr);
  return empty;
}

void PageTable::NoteFork() {
  NextEpoch();
  forked_at_ = epoch_;
}

void PageTable::ForkFrom(PageTable& parent) {
  Check(root_ == nullptr, "a table that a fork fills is empty");
  root_ = parent.root_;
  if (root_ != nullptr) ++root_->holders;
  parent.NoteFork();
  NoteFork();
  inherited_at_ = changes_taken_at_ = epoch_;
}

void PageTable::Merge(PageTable& other, PageNumber number) {
  if (&other == this || !HoldsAlone(number)) return;
  Get(number);  // The leaf has now been told of every fork.
  last_ = other.last_ = {};
  MergeNode(root_, other.root_, number);
}

// True if the two are now one node.
template <typename Kind>
bool PageTable::MergeNode(Kind*& own, Kind* other, PageNumber number) {
  if (other == nullptr) return false;
  if constexpr (std::is_same_v<Kind, Leaf>) {
    if (!std::ranges::equal(own->pages, other->pages, &Page::CanShareEntry)) return false;
  } else if (!MergeNode(own->ChildAt(number), other->ChildAt(number), number) ||
             own->children != other->children) {
    return false;
  }
  ++other->holders;
  ReleaseNode(std::exchange(own, other));
  return true;
}

void PageTable::TakeChanged(std::vector<PageRange>& ranges) {
  if (root_ != nullptr) FindChanged(*root_, PageNumber{}, ranges);
  NextEpoch();
  changes_taken_at_ = epoch_;
}

template <typename Kind>
void PageTable::FindChanged(const Kind& node, PageNumber base, std::vector<PageRange>& ranges) const {
  if (node.epoch < changes_taken_at_) return;
  if constexpr (std::is_same_v<Kind, Twig>) {
    if (ranges.empty() || ranges.back().end != base) ranges.push_back({base, base});
    ranges.back().end = base + (1 << Twig::kBits);
  } else {
    VisitChildren(node, base, kAllPages, [&](const auto* child, PageNumber first) {
      FindChanged(*child, first, ranges);
      return true;
    });
  }
}

double PageTable::bytes() const { return BytesOf(root_); }

template <typename Kind>
double PageTable::BytesOf(const Kind* node) {
  if (node == nullptr) return 0;
  double sum = sizeof *node;
  if constexpr (!std::is_same_v<Kind, Leaf>) {
    for (const auto* child : node->children) sum += BytesOf(child);
  }
  return sum / node->holders;
}

}  // namespace farheap
