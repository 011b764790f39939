// Sees hits through hook.bpf.c.

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <array>
#include <mutex>

#include "common/os/mapping.h"
#include "common/os/on_demand.h"
#include "pager/hits/hit_reader.h"
#include "pager/hits/hook_memory.h"

extern "C" const unsigned char farheap_hook_object[];
extern "C" const unsigned long farheap_hook_object_size;

namespace farheap {
namespace {

static_assert(HitReader::kMostPages <= kHookPages && PageUse{kHookSawUnused} == PageUse::kUnused &&
              PageUse{kHookSawUsed} == PageUse::kUsed);

using Object = std::unique_ptr<bpf_object, decltype(&bpf_object__close)>;

class BpfHook final : public HitReader {
 public:
  BpfHook(Object object, Mapping memory, Fd link)
      : object_(std::move(object)),
        memory_(std::move(memory)),
        link_(std::move(link)),
        take_lane_(bpf_program__fd(bpf_object__find_program_by_name(object_.get(), "take_lane"))) {}

  HitSource source() const override { return HitSource::kBpf; }

  Result<Duration> Read(const Question& question, std::span<PageUse> uses) override {
    SplitHugePages(question, PageCount(uses.size()));
    uint64_t lane = question.user % kHookLanes;
    const std::lock_guard lock(lanes_.at(lane));
    auto& shared = *reinterpret_cast<HookMemory*>(memory_.data());
    shared.first_pages[lane] = Index(question.first);
    std::memset(shared.uses[lane], 0, uses.size());
    bpf_test_run_opts run{.sz = sizeof run, .ctx_in = &lane, .ctx_size_in = sizeof lane};
    if (bpf_prog_test_run_opts(take_lane_, &run) != 0) return SystemError("cannot run the BPF hook");
    // It skips holes, and gives up at a locked mapping. The pages that it has not reached stay unknown.
    const long advised =
        AdviseCold(question.process, {question.first, question.first + PageCount(uses.size())});
    shared.threads[lane] = 0;
    if (advised == -EPERM || advised == -ENOSYS)
      return SystemError("cannot clear another process's accessed bits", static_cast<int>(-advised));
    std::memcpy(uses.data(), shared.uses[lane], uses.size());
    return Duration();
  }

 private:
  const Object object_;
  const Mapping memory_;
  const Fd link_;
  const int take_lane_;
  std::array<std::mutex, kHookLanes> lanes_;
};

}  // namespace

Result<std::unique_ptr<HitReader>> OpenBpfHook() {
  if (const Status loaded = LoadLibrary(FARHEAP_LIBBPF); !loaded) return loaded.error();
  libbpf_set_print(nullptr);
  Object object(bpf_object__open_mem(farheap_hook_object, farheap_hook_object_size, nullptr),
                bpf_object__close);
  if (!object) return SystemError("cannot open the BPF hook");
  bpf_map* globals = bpf_object__next_map(object.get(), nullptr);
  bpf_map__set_map_flags(globals, BPF_F_MMAPABLE);
  if (bpf_object__load(object.get()) != 0) return SystemError("cannot load the BPF hook");
  Result<Mapping> memory = Mapping::Shared(bpf_map__fd(globals), sizeof(HookMemory));
  if (!memory) return memory.error();
  const int hook = bpf_program__fd(bpf_object__find_program_by_name(object.get(), "note_entry"));
  const int link = bpf_raw_tracepoint_open(nullptr, hook);
  if (link < 0) return SystemError("cannot attach the BPF hook");
  return std::unique_ptr<HitReader>(new BpfHook(std::move(object), std::move(*memory), Fd(link)));
}

}  // namespace farheap
