#pragma once

#include <array>
#include <memory>

#include "pager/core/state/page.h"

namespace farheap {

// The pages of one address space, in a radix tree. A lone page costs less than a kilobyte.
class PageTable {
 public:
  // Null stands for an untouched page. Pointers last until Prune.
  Page* Find(PageNumber number) {
    Twig* twig = TwigOf<false>(number);
    return twig != nullptr ? twig->Find(Index(number)) : nullptr;
  }
  Page& Get(PageNumber number) { return TwigOf<true>(number)->Get(Index(number)); }
  PageState StateOf(PageNumber number) {
    const Page* page = Find(number);
    return page != nullptr ? page->state() : PageState::kUntouched;
  }
  // Counts first touches in the same 2 MiB.
  uint32_t& TouchesNear(PageNumber number) { return TwigOf<true>(number)->touches[Index(number) / 512 % 2]; }

  // Calls `visit(PageNumber, Page&)` in order for each page that is not untouched, until it returns false.
  // Returns the number at which that happened, or else the end of the range.
  template <typename Visit>
  PageNumber VisitWhile(PageRange range, Visit visit) {
    PageNumber stopped = range.end;
    root_.VisitWhile(PageNumber{}, range.Clip(kAllPages), [&](PageNumber number, Page& page) {
      if (page.is(PageState::kUntouched) || visit(number, page)) return true;
      stopped = number;
      return false;
    });
    return stopped;
  }

  template <typename Visit>
  void ForEach(PageRange range, Visit visit) {
    VisitWhile(range, [&](PageNumber number, Page& page) {
      visit(number, page);
      return true;
    });
  }

  // Frees the parts of the tree in and around `range` that hold only untouched pages.
  void Prune(PageRange range) {
    last_twig_ = nullptr;
    root_.Prune(PageNumber{}, range.Clip(kAllPages));
  }
  size_t bytes() const { return root_.bytes(); }

 private:
  struct Leaf {
    static constexpr int kBits = 5;

    Page* Find(uint64_t index) { return &Get(index); }
    Page& Get(uint64_t index) { return pages[index % pages.size()]; }
    template <typename Visit>
    bool VisitWhile(PageNumber base, PageRange range, const Visit& visit) {
      range = range.Clip({base, base + PageCount(pages.size())});
      for (PageNumber number = range.begin; number < range.end; ++number) {
        if (!visit(number, Get(Index(number)))) return false;
      }
      return true;
    }
    bool Prune(PageNumber /*base*/, PageRange /*range*/) const {
      return std::ranges::all_of(pages, [](const Page& page) { return page.is(PageState::kUntouched); });
    }
    size_t bytes() const { return sizeof(*this); }

    std::array<Page, size_t{1} << kBits> pages;
  };

  template <typename Child, int kOwnBits>
  struct Branch {
    static constexpr int kBits = Child::kBits + kOwnBits;

    template <bool kMake>
    Child* Down(uint64_t index) {
      std::unique_ptr<Child>& child = children[(index >> Child::kBits) % children.size()];
      if (kMake && !child) child = std::make_unique<Child>();
      return child.get();
    }
    // Calls `visit(child, its first page)` for the children that overlap the range, until it returns false.
    template <typename Visit>
    bool VisitChildren(PageNumber base, PageRange range, const Visit& visit) {
      for (size_t i = (std::max(range.begin, base) - base).value() >> Child::kBits; i < children.size();
           ++i) {
        const PageNumber first = base + PageCount(i << Child::kBits);
        if (first >= range.end) break;
        if (children[i] && !visit(children[i], first)) return false;
      }
      return true;
    }
    template <typename Visit>
    bool VisitWhile(PageNumber base, PageRange range, const Visit& visit) {
      return VisitChildren(
          base, range, [&](auto& child, PageNumber first) { return child->VisitWhile(first, range, visit); });
    }
    // True if that has left the branch empty.
    bool Prune(PageNumber base, PageRange range) {
      bool freed = false;
      VisitChildren(base, range, [&](auto& child, PageNumber first) {
        if (child->Prune(first, range)) child.reset();
        freed = freed || !child;
        return true;
      });
      return freed && std::ranges::none_of(children, [](const auto& child) { return child != nullptr; });
    }
    size_t bytes() const {
      size_t sum = sizeof(*this);
      for (const auto& child : children) sum += child ? child->bytes() : 0;
      return sum;
    }

    std::array<std::unique_ptr<Child>, size_t{1} << kOwnBits> children;
  };

  // The lowest branch. It covers 4 MiB.
  struct Twig : Branch<Leaf, 5> {
    Page* Find(uint64_t index) { return Down<false>(index) != nullptr ? &Get(index) : nullptr; }
    Page& Get(uint64_t index) { return Down<true>(index)->Get(index); }
    bool Prune(PageNumber base, PageRange range) {
      touches = {};
      return Branch::Prune(base, range);
    }

    std::array<uint32_t, 2> touches{};
  };

  using Root = Branch<Branch<Branch<Branch<Twig, 7>, 9>, 9>, 9>;
  static_assert(Root::kBits == kPageNumberBits);

  template <bool kMake, typename Node>
  static Twig* Descend(Node* node, uint64_t index) {
    if constexpr (std::is_same_v<Node, Twig>) {
      return node;
    } else {
      return node != nullptr ? Descend<kMake>(node->template Down<kMake>(index), index) : nullptr;
    }
  }

  // Look-ups come in runs, so the last twig is remembered.
  template <bool kMake>
  Twig* TwigOf(PageNumber number) {
    const uint64_t key = Index(number) >> Twig::kBits;
    if (!kMake && !kAllPages.Contains(number)) return nullptr;
    if (last_twig_ == nullptr || last_key_ != key) last_twig_ = Descend<kMake>(&root_, Index(number));
    last_key_ = key;
    return last_twig_;
  }

  Root root_;
  Twig* last_twig_ = nullptr;
  uint64_t last_key_ = 0;
};

}  // namespace farheap
