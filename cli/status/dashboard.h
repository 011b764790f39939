#pragma once

#include <deque>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "common/base/clock.h"
#include "host/jobs/job_discovery.h"
#include "host/jobs/report.h"

namespace farheap {

// Turns successive reports into rates and graphs. It makes no system calls.
class Dashboard {
 public:
  // Graphs are drawn in block characters if `utf8`, and otherwise in ASCII.
  explicit Dashboard(bool utf8) : utf8_(utf8) {}

  // Whoever is missing from `jobs` is forgotten.
  void Record(std::span<const JobInfo> jobs, Time now);

  // A panel for each job and mount if they fit in `rows`, and otherwise one row each, the busiest first.
  std::string Text(size_t rows, size_t columns) const;

 private:
  // Events a second, between two reports.
  struct Rates {
    double faults = 0, misses = 0, stall_ns = 0, fetched = 0, written = 0;
  };
  struct History {
    Rates latest() const { return rates.empty() ? Rates() : rates.back(); }

    Report last;
    Time time;
    std::deque<Rates> rates;  // Oldest first. Empty until there are two reports.
  };

  std::string Panel(const History& history, size_t columns) const;
  std::string Rows() const;
  std::string Graph(const History& history, double Rates::* rate, size_t width) const;
  std::string Gauge(uint64_t part, uint64_t whole, size_t width) const;

  bool utf8_;
  std::vector<std::string> order_;
  std::map<std::string, History> histories_;  // By socket.
};

}  // namespace farheap
