#pragma once

#include "common/os/worker.h"
#include "pager/core/engine.h"
#include "pager/hits/hit_reader.h"

namespace farheap {

// Answers the engine's questions about hits on another thread, with a hundredth of a core. It reads them
// through the host service, and else itself if it may.
class HitWatcher final : public HitPort {
 public:
  HitWatcher(Engine& engine, Statistics& statistics, std::shared_ptr<TaskQueue> loop, std::string host);

  Time ReadyAt() const override { return ready_at_; }
  void Ask(const AddressSpace& space, PageRange pages, bool split) override;

 private:
  // Only the thread that has the question uses this.
  struct Readers {
    Status Open();

    std::string host;
    bool may_open_own = false;
    std::unique_ptr<HitReader> reader;
  };

  void OnAnswer(HitSource source, std::span<const PageUse> uses, Duration cost);
  void OnFailure();

  Engine& engine_;
  Statistics& statistics_;
  const std::shared_ptr<TaskQueue> loop_;
  const std::shared_ptr<Readers> readers_;
  Time ready_at_;
  Time paid_until_;
};

}  // namespace farheap
