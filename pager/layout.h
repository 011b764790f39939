#pragma once

#include "pager/orders.h"

namespace farheap {

// Keeps a page table in step with what the kernel reports of its address space. The caller holds the
// event lock, or the space has no open order.
class Layout {
 public:
  Layout(Ledger& ledger, Orders& orders, Store& store) : ledger_(ledger), orders_(orders), store_(store) {}

  void Remove(Space& space, PageRange pages);
  void Unmap(Space& space, PageRange pages);
  void Remap(Space& space, PageRange from, PageNumber to);
  // Makes `child` a snapshot that shares every stored page.
  void Fork(Space& parent, Space& child);
  // True once a raw mremap has put pages where the agent was dropping others, so that some may be lost.
  bool collided() const { return collided_; }

 private:
  void Discard(Space& space, Page& page);
  // Settles a leaving page if it can. Returns what a copy of the page elsewhere is, with a slot of its own.
  Page Duplicate(Space& space, Page& page);

  Ledger& ledger_;
  Orders& orders_;
  Store& store_;
  bool collided_ = false;
};

}  // namespace farheap
