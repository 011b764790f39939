#!/bin/bash
# g++ compiling a generated translation unit of message classes.
# Pattern: the driver starts cc1plus as a child, which builds trees in pages that
#   its collector gets from mmap. Template instantiation chases pointers from the
#   newest nodes back into the standard headers parsed at the start.
# Usage: gxx.sh [PREFIX...]
# shellcheck source=tests/apps/workload.bash
source "$(dirname "$0")/workload.bash" g++ /usr/bin/python3

/usr/bin/python3 - >"$tmp/messages.cpp" <<'PY'
import random
rng = random.Random(9)
for header in "algorithm map memory optional sstream string vector".split():
    print(f"#include <{header}>")
scalars = ["int", "double", "std::string", "std::optional<long>"]
for n in range(16):
    fields = [f"{rng.choice(scalars)} f{i};" for i in range(rng.randint(3, 9))]
    print(f"""
struct Message{n} {{ long id; {" ".join(fields)} }};
std::string newest{n}(const std::map<std::string, Message{n}>& inbox) {{
  std::vector<Message{n}> batch;
  for (const auto& [topic, message] : inbox)
    if (topic.size() > {rng.randrange(20)}) batch.push_back(message);
  std::sort(batch.begin(), batch.end(), [](auto& a, auto& b) {{ return a.id > b.id; }});
  std::ostringstream out;
  out << std::make_shared<Message{n}>(batch.at({rng.randrange(5)}))->id;
  return out.str();
}}""")
PY

"$@" g++ -std=c++17 -g -frandom-seed=1 -S -o - -x c++ - <"$tmp/messages.cpp" |
  sha256sum | cut -d' ' -f1
