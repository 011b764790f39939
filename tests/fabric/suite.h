#pragma once

#include "tests/catch.h"
#include "tests/fabric/driver.h"
#include "tests/support/memserver.h"
#include "tests/support/scratch_directory.h"

namespace farheap::fabric::test {
using namespace farheap::testing;  // NOLINT(google-build-using-namespace)
}

// Runs the rest of a test case once for each transport, with `scheme` set, less the transports named.
#define FOR_EACH_TRANSPORT(...)                                                \
  if (SchemesUnderTest({__VA_ARGS__}).empty()) return;                         \
  const Scheme scheme = GENERATE(from_range(SchemesUnderTest({__VA_ARGS__}))); \
  INFO("over " << Url{scheme}.ToString())
