#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "pager/copy_crew.h"
#include "pager/ledger.h"

namespace farheap {

// Brings far pages back: reads them from the store, then installs those that are still wanted.
class Transfers {
 public:
  static constexpr size_t kMaxPages = Store::kMaxFetchPages;

  Transfers(Ledger& ledger, Store& store, Statistics& statistics, size_t helpers);

  // Starts to fetch far pages, among them `missed` if a fault waits. False if buffers are short.
  bool Start(Space& space, std::span<const PageNumber> pages, std::optional<PageNumber> missed,
             bool writable);
  // True if anything happened.
  bool Run();
  // Whether pages have arrived that the kernel would not take yet.
  bool backlog() const { return !arrived_.empty(); }
  void Forget(SpaceId space);

 private:
  struct Transfer {
    Space* space = nullptr;  // Null once it has ended.
    std::optional<PageNumber> missed;
    bool writable = false;
    size_t count = 0;
    uint64_t pending = 0;  // A bit for each page that is still to be dealt with.
    std::array<PageNumber, kMaxPages> pages;
    // Each is retained, so a page that names the same slot holds the same bytes.
    std::array<Slot, kMaxPages> slots;
    Arrival arrival;
  };

  bool Install(Transfer& transfer);
  size_t Plan(Transfer& transfer, std::span<Copy> copies);
  void Apply(Transfer& transfer, const Copy& copy);
  void Settle(Transfer& transfer, size_t index, bool installed);
  void Close(Transfer& transfer);

  Ledger& ledger_;
  Store& store_;
  Statistics& statistics_;
  CopyCrew crew_;
  std::vector<Transfer> transfers_;
  std::vector<Transfer*> free_;
  std::vector<Transfer*> arrived_;
};

}  // namespace farheap
