#pragma once

#include "common/base/clock.h"
#include "common/base/units.h"

namespace farheap {

// The policy's constants, which were chosen with tools/simulate and tools/bench. None affects correctness.
struct Tuning {
  // A page's new heat, in hundredths: of its old heat, of its refault score, and of a degree.
  struct HeatUpdate {
    int old_heat;
    int score;
    int degrees;
  };
  HeatUpdate after_miss{42, 180, 200};
  HeatUpdate after_prefetch{70, 55, -20};
  // In tenths of a degree.
  int new_page_heat = 24;
  int heat_of_a_write = 40;
  int heat_of_a_hit = 20;
  int similar_heat = 25;
  int least_refault_score = -40;
  int most_refault_score = 56;
  // Every page stays for this share of the budget, and in a small budget for up to this many pages.
  uint64_t shortest_lifetime_divisor = 32;
  uint64_t shortest_lifetime = 512;

  // A victim takes along the neighbours that have at most this share of their lifetime left.
  uint32_t nearly_due_divisor = 4;
  uint64_t try_other_way_every = 16;
  // Pages that this many processes share are spared, while the others have more than this share of the
  // budget.
  size_t many_sharers = 8;
  size_t unshared_divisor = 32;
  // A miss costs about as much as this many processes pay to evict a shared page.
  uint64_t orders_for_a_miss = 4;

  // A page is cold when looks have found it unused for this much of its job's work.
  Duration cold_after = std::chrono::seconds(10);
  // Without hits, more of a region leaves when its samples have stayed away for this long.
  Duration sample_wait = std::chrono::seconds(4);
  Duration between_sampling_rounds = std::chrono::seconds(60);
  Duration after_fruitless_sampling = std::chrono::minutes(10);
  // Passes stream through this many pages at first, and through this share of the budget at most.
  size_t first_window = 512;
  uint64_t window_divisor = 8;
  // A miss costs about as much as fetching this many pages in bulk.
  uint64_t refill_for_a_miss = 32;

  // Of the pages that are back within `straight_back` of the budget, `share_in_use` were in use all along.
  double straight_back = 0.25;
  double share_in_use = 0.55;

  int64_t max_stride = 1024;
  int64_t window_step = 12;
  // A sparser pattern may hide behind a dense stream's windows. It shows by overshooting them this often.
  uint8_t suspect_overshoots = 6;
  // Chances that a stream goes on.
  float new_stream_chance = 0.7F;
  float worth_widening = 0.35F;
  float nearly_certain = 0.9F;
  float scatter_penalty = 0.3F;
  // Neighbours count as used together if they are within this many misses of each other.
  size_t used_together = 16;
  uint64_t watch_every = 16;
  // A neighbour costs an eighth of a miss to fetch, and about as much again for the page that it displaces.
  float worth_fetching = 0.28F;
  // With a shorter window than this, a fault waits for a short run only.
  size_t long_window = 32;
  PageCount run_before_waking = 4;
  size_t misses_to_confirm_a_walk = 3;
  // Of each 1,024 pages that are full of pointers, while the program walks none of them.
  uint64_t pages_read_for_pointers = 64;

  uint32_t sample_writes_every = 64;
  // Shares of the fetched pages that get written.
  float worth_comparing = 0.06F;
  float worth_storing_again = 0.5F;
  // With less room than this on the servers, only one writable page in so many keeps its stored copy.
  PageCount little_remote_room = 8192;
  uint32_t keep_copy_every = 16;
  PageCount longest_write_run = 64;

  // --max-stall. The controller aims at this part of the limit, so that the average stays under it.
  double stall_aim = 0.9;
  double slack_to_keep = 0.2;
  double stall_memory_seconds = 1;
  double most_stall_credit_seconds = 2;
  double most_stall_debt_seconds = 30;
  // A pace grows by this much a second while nothing stalls, as a natural logarithm.
  double cold_pace_gain = 1;
  double trial_pace_gain = 0.6;
  // The fastest trials take this many pages for each miss that the limit allows.
  double most_trials_for_a_miss = 32;
  double most_cold_share_each_second = 0.15;
  double most_cold_pages_each_second = 100'000;
  double unproven_share_each_second = 0.04;
  // A job that sleeps gives up no more than can be refilled in about a second.
  uint64_t most_unproven_bytes = 256 * kMiB;
  // Stalls of this many times the limit, and of this share of the time, start a refill.
  double refill_above_limits = 4;
  double refill_above_share = 0.15;
  // What a fault costs the program besides the wait that the pager measures: the trap, and two wake-ups.
  uint64_t unseen_fault_ns = 20'000;
  PageCount zero_run_when_tight = 64;

  // A space is idle if it has had this small a share of the busiest one's misses in a period.
  uint32_t idle_period = 1024;
  uint32_t idle_divisor = 16;

  // The free part of the budget: a share of it, within bounds.
  struct Share {
    uint64_t divisor;
    PageCount least;
    PageCount most;

    constexpr PageCount Of(PageCount budget) const { return std::clamp(budget / divisor, least, most); }
  };
  Share headroom_for_lone_misses{40, 32, 384};
  Share most_headroom{8, 128, 2560};
  PageCount kept_for_faults = 16;
};

inline constexpr Tuning kTuning;

}  // namespace farheap
