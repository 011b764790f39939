#include "fabric/key.h"

#include <sys/stat.h>

#include "tests/catch.h"
#include "tests/support/scratch_directory.h"

namespace farheap::fabric {
namespace {

TEST_CASE("one final newline or CRLF is no part of a key, and every other byte is") {
  const testing::ScratchDirectory scratch;
  const std::string text("0123456789\0\xff\n def", 17);
  const auto digest = [&](const std::string& content) {
    return Key::FromFile(scratch.Write("key", content))->digest();
  };
  for (const char* ending : {"", "\n", "\r\n"}) CHECK(digest(text + ending) == Key::FromText(text)->digest());
  for (const char* ending : {"\n\n", "\r", " "})
    CHECK(digest(text + ending) != Key::FromText(text)->digest());
}

TEST_CASE("a key file that cannot be trusted is refused with the cure") {
  const testing::ScratchDirectory scratch;
  const auto refusal = [](const std::string& path) { return Key::FromFile(path).error().message; };
  const std::string good(16, 'k');
  for (const mode_t mode : {0400, 0440, 0640})
    CHECK(Key::FromFile(scratch.Write("mine" + std::to_string(mode), good, mode)));
  for (const mode_t mode : {0604, 0660, 0620})
    CHECK_THAT(refusal(scratch.Write("open", good, mode)), ContainsSubstring("chmod 600"));
  CHECK_THAT(refusal(scratch.Write("short", good.substr(1) + "\n")), ContainsSubstring("15 bytes"));
  CHECK_THAT(refusal(scratch.Write("long", std::string(Key::kMaxFileBytes + 1, 'k'))),
             ContainsSubstring("64 KiB"));
  CHECK_THAT(refusal(scratch.Path("absent")), ContainsSubstring("no such file"));
  CHECK_THAT(refusal(scratch.Path(".")), ContainsSubstring("directory"));
  REQUIRE(mkfifo(scratch.Path("fifo").c_str(), 0600) == 0);
  CHECK_THAT(refusal(scratch.Path("fifo")), ContainsSubstring("0 bytes"));
}

}  // namespace
}  // namespace farheap::fabric
