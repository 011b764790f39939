// One vector lives in far memory; the rest of the program is untouched.
//
//   c++ far_vector.cc $(pkg-config --cflags --libs farheap) && FARHEAP_LOCAL=16M ./a.out

#include <cstdio>
#include <farheap.hpp>
#include <numeric>
#include <vector>

int main() {
  if (far_init(nullptr) != 0) {
    std::fprintf(stderr, "%s\n", far_last_error());
    return 1;
  }
  std::vector<long, farheap::allocator<long>> numbers(8'000'000);
  std::iota(numbers.begin(), numbers.end(), 0);
  const long sum = std::accumulate(numbers.begin(), numbers.end(), 0L);

  struct far_stats stats{};
  far_stats(&stats);
  std::printf("the sum is %ld; %lu pages went out and %lu came back\n", sum, stats.pages_written,
              stats.pages_fetched);
  return 0;
}
