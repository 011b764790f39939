// Builds only with the C++ standard that farheap.hpp needs.
#include <farheap.hpp>
#include <vector>

int main() { return std::pmr::vector<int>(farheap::resource()).empty() ? 0 : 1; }
