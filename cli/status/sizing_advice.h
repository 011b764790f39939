#pragma once

#include <string>

#include "cli/status/report.h"

namespace farheap {

// What other budgets would do for a job: one sentence, and a table from its miss curve if it has missed.
std::string SizingAdvice(const Report& job);

}  // namespace farheap
