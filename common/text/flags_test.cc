#include "common/text/flags.h"

#include <unistd.h>

#include <cstdlib>

#include "common/text/size.h"
#include "tests/catch.h"

namespace farheap {
namespace {

using Words = std::vector<std::string>;

struct Command {
  Command() {
    flags.Value("local", "SIZE", "the budget", ParseInto(local, ParseSize));
    flags.Path("key-file", "FILE", "the key", StoreInto(key_file));
    flags.List("server", "URL", "a server", [this](std::string_view url) -> Status {
      servers.emplace_back(url);
      return {};
    });
    flags.Switch("encrypt", "seal pages", encrypt);
  }
  ~Command() {
    for (const char* name : {"FARHEAP_LOCAL", "FARHEAP_SERVER", "FARHEAP_ENCRYPT", "FARHEAP_KEY_FILE"})
      unsetenv(name);
  }

  std::string Refusal(const Words& words) {
    const Status parsed = flags.Parse(words);
    return parsed ? "" : parsed.error().message;
  }

  Flags flags{"farheap try", "[FLAG]...", "Tries."};
  uint64_t local = 0;
  std::string key_file;
  Words servers;
  bool encrypt = false;
};

TEST_CASE_METHOD(Command, "A value follows a space or an equals sign, before or after a positional") {
  flags.Positionals(1, 1, "a PID");
  REQUIRE(flags.Parse(Words{"--server=a=1", "42", "--server", "b,c", "--local", "1K", "--encrypt"}));
  CHECK(servers == Words{"a=1", "b", "c"});
  CHECK(local == 1024);
  CHECK(encrypt);
  CHECK(flags.positionals() == Words{"42"});
}

TEST_CASE_METHOD(Command, "A trailing command keeps its own flags") {
  flags.TrailingCommand();
  const Words words = GENERATE(Words{"--", "ls", "--help", "--"}, Words{"ls", "--help", "--"});
  REQUIRE(flags.Parse(words));
  CHECK(flags.positionals() == Words{"ls", "--help", "--"});
  CHECK_FALSE(flags.help_wanted());
}

TEST_CASE_METHOD(Command, "A flag wins over its variable, even a malformed one") {
  flags.UseVariables();
  setenv("FARHEAP_LOCAL", "junk", 1);
  setenv("FARHEAP_SERVER", "a,b", 1);
  setenv("FARHEAP_ENCRYPT", "1", 1);
  REQUIRE(flags.Parse(Words{"--local=2K", "--server=c", "--encrypt=false"}));
  CHECK(local == 2048);
  CHECK(servers == Words{"c"});
  CHECK_FALSE(encrypt);
}

TEST_CASE_METHOD(Command, "Only the variables asked for are read") {
  flags.UseVariable("server");
  setenv("FARHEAP_LOCAL", "1K", 1);
  setenv("FARHEAP_SERVER", "a", 1);
  REQUIRE(flags.Parse({}));
  CHECK(flags.effective() == Words{"--server=a"});
}

TEST_CASE_METHOD(Command,
                 "The effective settings parse to the same values without the variables or the directory") {
  flags.UseVariables();
  setenv("FARHEAP_SERVER", " a, b,", 1);
  setenv("FARHEAP_ENCRYPT", "Yes", 1);
  setenv("FARHEAP_LOCAL", "", 1);
  REQUIRE(flags.Parse(Words{"--key-file", "my,key"}));
  Command again;
  REQUIRE(again.flags.Parse(flags.effective()));
  CHECK(again.servers == Words{"a", "b"});
  CHECK(again.encrypt);
  CHECK(again.key_file == key_file);
  CHECK_THAT(key_file, Catch::Matchers::StartsWith("/") && Catch::Matchers::EndsWith("/my,key"));
  CHECK_FALSE(flags.Given("local"));
}

TEST_CASE_METHOD(Command, "A mistake is named, with its cure") {
  flags.UseVariables();
  SECTION("mistyped") { CHECK_THAT(Refusal({"--lcoal=1G"}), ContainsSubstring("did you mean '--local'?")); }
  SECTION("one dash") { CHECK_THAT(Refusal({"-local"}), ContainsSubstring("did you mean '--local'?")); }
  SECTION("unknown") { CHECK_THAT(Refusal({"--banana"}), ContainsSubstring("farheap try --help")); }
  SECTION("no value") { CHECK_THAT(Refusal({"--local", "--", "ls"}), ContainsSubstring("--local SIZE")); }
  SECTION("empty list") { CHECK_THAT(Refusal({"--server="}), ContainsSubstring("--server: ")); }
  SECTION("stray word") { CHECK_THAT(Refusal({"stray"}), ContainsSubstring("unexpected argument 'stray'")); }
  SECTION("required") {
    flags.Require("local");
    CHECK_THAT(Refusal({}), ContainsSubstring("FARHEAP_LOCAL"));
  }
  SECTION("in a variable") {
    setenv("FARHEAP_ENCRYPT", "maybe", 1);
    CHECK_THAT(Refusal({}), ContainsSubstring("FARHEAP_ENCRYPT: 'maybe'"));
  }
}

TEST_CASE_METHOD(Command, "Help needs no other flag, and shows the examples") {
  flags.Require("local");
  flags.Example("Try it", "farheap try --local 1G");
  REQUIRE(flags.Parse(Words{"--help"}));
  CHECK(flags.help_wanted());
  CHECK_THAT(flags.Help(),
             ContainsSubstring("--key-file FILE") && ContainsSubstring("farheap try --local 1G"));
}

}  // namespace
}  // namespace farheap
