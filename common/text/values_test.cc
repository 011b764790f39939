#include <cmath>

#include "common/base/page.h"
#include "common/text/json.h"
#include "common/text/number.h"
#include "common/text/size.h"
#include "common/text/table.h"
#include "common/text/text.h"
#include "tests/catch.h"

namespace farheap {
namespace {

using std::chrono_literals::operator""ms;

TEST_CASE("Every spelling of a size means the same bytes") {
  for (const char* text :
       {"512M", "512MB", "512MiB", "512m", "0.5G", ".5g", "512 MiB", " 512mib\r\n", "512Mi", "536870912",
        "536870912B", "524288k", "512\u00a0MB", "0512M", "512.000M"}) {
    CAPTURE(text);
    const Result<uint64_t> size = ParseSize(text);
    REQUIRE(size);
    CHECK(*size == uint64_t{1} << 29U);
  }
}

TEST_CASE("A fraction is exact, and rounds down to a byte") {
  CHECK(*ParseSize("0.1K") == 102);
  CHECK(*ParseSize("1.5T") == uint64_t{3} << 39U);
  CHECK(*ParseSize("0.99999999999999999999999999G") == kGiB - 1);
  CHECK(*ParseSize("7.99999999999999999999999999E") == INT64_MAX);
}

TEST_CASE("What is not a size is refused") {
  for (const char* text : {"",
                           " ",
                           "M",
                           ".",
                           "-1G",
                           "+1G",
                           "1X",
                           "1GG",
                           "1G1",
                           "1e9",
                           "0x10",
                           "1.5",
                           "1.2.3G",
                           "1 000M",
                           "nan",
                           "inf",
                           "5iB",
                           "8E",
                           "9223372036854775808",
                           "18446744073709551617K"}) {
    CAPTURE(text);
    CHECK_FALSE(ParseSize(text));
  }
  CHECK_THAT(ParseSize("1,5G").error().message, ContainsSubstring("comma"));
  CHECK(ParseSize(std::string(kMiB, '9')).error().message.size() < 400);
}

TEST_CASE("Sizes are shown briefly, in a form that parses") {
  CHECK(FormatSize(0) == "0 B");
  CHECK(FormatSize(1536) == "1.5 KiB");
  CHECK(FormatSize(kGiB - 1) == "1 GiB");
  CHECK(FormatSize(UINT64_MAX) == "16 EiB");
  CHECK(*ParseSize(FormatSize(512 * kMiB)) == 512 * kMiB);
}

TEST_CASE("Seconds and counts are checked against their range") {
  CHECK(*ParseSeconds("0.5") == 500ms);
  CHECK(*ParseSeconds(" 30s") == 30000ms);
  for (const char* text : {"", "-1", "nan", "inf", "1e3", "1,5", "5m", "5ms", "99999999999"}) {
    CAPTURE(text);
    CHECK_FALSE(ParseSeconds(text));
  }
  CHECK(*ParseCount("255", 0, 255) == 255);
  CHECK_FALSE(ParseCount("256", 0, 255));
  CHECK_FALSE(ParseCount("-1"));
}

TEST_CASE("Counts and durations keep three digits") {
  CHECK(FormatCount(999) == "999");
  CHECK(FormatCount(12345) == "12.3k");
  CHECK(FormatCount(999999) == "1.00M");
  CHECK(FormatDuration(std::chrono::nanoseconds(12340)) == "12.3 us");
  CHECK(FormatDuration(185000ms) == "3m05s");
}

TEST_CASE("JSON holds any bytes as ASCII text") {
  const Json value = Json::Object()
                         .Set("name", "a\"\n\xff\x1b\u009b")
                         .Set("list", std::vector<int>{1, -2})
                         .Set("none", NAN)
                         .Set("empty", Json::Array())
                         .Set("yes", true);
  CHECK(value.text() ==
        R"({"name": "a\"\n\ufffd\u001b\u009b", "list": [1, -2], "none": null, "empty": [], "yes": true})");
}

TEST_CASE("A table aligns characters, not bytes, and disarms escape sequences") {
  Table table("lr");
  table.Add({"é", "1"});
  table.Add({"\x1b[", "22"});
  CHECK(table.Text() == "é       1\n\\x1b[  22\n");
  CHECK(Shortened("éééééé", 5) == "éé...");
  CHECK(Shortened("éééééé", 6) == "éééééé");
  CHECK(Shortened("abc", 0).empty());
}

TEST_CASE("Only a name that is close is suggested") {
  const std::vector<std::string_view> names = {"status", "top", "redundancy"};
  CHECK(ClosestName("stauts", names) == "status");
  CHECK(ClosestName("TOP", names) == "top");
  CHECK(ClosestName("redund", names) == "redundancy");
  CHECK(ClosestName("banana", names).empty());
}

}  // namespace
}  // namespace farheap
