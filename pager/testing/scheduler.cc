#include "pager/testing/scheduler.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define __sanitizer_start_switch_fiber(...)   // NOLINT(bugprone-reserved-identifier)
#define __sanitizer_finish_switch_fiber(...)  // NOLINT(bugprone-reserved-identifier)
#endif

namespace farheap::testing {

constexpr size_t kStackBytes = 64 << 10;

void Scheduler::Spawn(const void* group, std::function<void()> body) {
  Thread& thread =
      threads_.emplace_back(Thread{group, std::move(body), {}, std::make_unique<std::byte[]>(kStackBytes)});
  getcontext(&thread.context);
  thread.context.uc_stack = {.ss_sp = thread.stack.get(), .ss_size = kStackBytes};
  makecontext(&thread.context, reinterpret_cast<void (*)()>(Enter), 1, this);
}

void Scheduler::Enter(Scheduler* self) {
  __sanitizer_finish_switch_fiber(nullptr, &self->main_stack_, &self->main_stack_bytes_);
  self->current_->body();
  self->current_->ended = true;
  self->Yield();
}

void Scheduler::Kill(const void* group) {
  for (Thread& thread : threads_) thread.ended = thread.ended || thread.group == group;
}

bool Scheduler::RunOne() {
  threads_.remove_if([](const Thread& thread) { return thread.ended; });
  ready_.clear();
  for (Thread& thread : threads_) {
    if (!thread.ready || thread.ready()) ready_.push_back(&thread);
  }
  if (ready_.empty()) return false;
  current_ = ready_[Below(ready_.size())];
  current_->ready = nullptr;
  __sanitizer_start_switch_fiber(nullptr, current_->stack.get(), kStackBytes);
  swapcontext(&main_, &current_->context);
  __sanitizer_finish_switch_fiber(nullptr, nullptr, nullptr);
  current_ = nullptr;
  return true;
}

void Scheduler::Preempt() {
  if (current_ != nullptr) {
    if (OneIn(2)) Yield();
  } else if (!threads_.empty() && OneIn(4)) {
    for (uint64_t left = 1 + Below(6); left > 0 && RunOne();) --left;
  }
}

void Scheduler::Yield() {
  __sanitizer_start_switch_fiber(nullptr, main_stack_, main_stack_bytes_);
  swapcontext(&current_->context, &main_);
  __sanitizer_finish_switch_fiber(nullptr, &main_stack_, &main_stack_bytes_);
}

}  // namespace farheap::testing
