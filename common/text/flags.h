#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/base/result.h"

namespace farheap {

// The flags of one command: declare them, then Parse. Names are given without their dashes.
// A flag with an empty help text is left out of the help.
//
//   Flags flags("farheap drain", "[--timeout SECONDS] URL", "Moves every page off a server.");
//   flags.Value("timeout", "SECONDS", "give up after this long", ParseInto(timeout, ParseSeconds));
//   flags.Positionals(1, 1, "a server's URL");
//   if (const std::optional<int> exit_status = flags.ParseOrExplain(args, 125)) return *exit_status;
class Flags {
 public:
  // Takes one value. Parse puts the name of the flag or variable before an error's message.
  using Setter = std::function<Status(std::string_view)>;

  Flags(std::string command, std::string usage, std::string summary);

  // `--name VALUE` or `--name=VALUE`. If it is given twice, the setter sees both in order.
  void Value(std::string name, std::string value_name, std::string help, Setter set);
  // The same, but the setter sees an absolute path, which survives a change of directory.
  void Path(std::string name, std::string value_name, std::string help, Setter set);
  // A repeatable flag. Each value, like its variable, may be a comma-separated list. URLs may also
  // be separated by spaces.
  void List(std::string name, std::string value_name, std::string help, Setter add);
  // `--name`, or `--name=true` and `--name=false`. A variable may also say 1, 0, yes, no, on or off.
  void Switch(std::string name, std::string help, std::function<void(bool)> set);
  void Switch(std::string name, std::string help, bool& target);

  // Makes Parse fail unless this flag, already declared, is given.
  void Require(std::string_view name);
  // Makes Parse fail if these two switches are both on. A flag overrides the other's variable.
  void Opposites(std::string one, std::string other) {
    opposites_.emplace_back(std::move(one), std::move(other));
  }
  // Reads FARHEAP_SOME_NAME for each `--some-name` that has been declared so far, unless it is given. An
  // empty variable is unset.
  void UseVariables();
  // The same for one flag, already declared.
  void UseVariable(std::string_view name);
  // How many words that are not flags may be given; by default none. `what` names a missing one.
  void Positionals(size_t least, size_t most, std::string what);
  // The first word that is not a flag starts a command, and every later word belongs to it.
  void TrailingCommand();
  void Example(std::string what, std::string command_line);

  // Calls the setters. After `--help` or `-h` it calls none and succeeds.
  Status Parse(std::span<const std::string> args);
  // Parse for a `main`: prints the help or the error, if there is one, and then returns the exit status.
  std::optional<int> ParseOrExplain(std::span<const std::string> args, int failure_status);

  bool help_wanted() const { return help_wanted_; }
  const std::vector<std::string>& positionals() const { return positionals_; }
  // All that was set, variables included, as `--name=value` words that parse to the same settings anywhere.
  const std::vector<std::string>& effective() const { return effective_; }
  // Whether the flag or its variable was given.
  bool Given(std::string_view name) const;
  bool FromVariable(std::string_view name) const;
  std::string Help() const;

  // "FARHEAP_KEY_FILE" for "key-file".
  static std::string VariableName(std::string_view flag);

 private:
  enum class Kind { kValue, kPath, kList, kSwitch };
  struct Flag {
    Kind kind;
    std::string name;
    std::string value_name;
    std::string help;
    Setter set;
    bool required = false;
    bool has_variable = false;
    bool given = false;
    bool from_variable = false;
    bool on = false;  // Of a switch.
  };
  using Assignment = std::pair<Flag*, std::string_view>;

  Result<std::vector<Assignment>> Scan(std::span<const std::string> args);
  Result<Flag*> Find(std::string_view typed);
  Status Assign(Flag& flag, std::string_view value, const std::string& source);
  const Flag* OppositeThatIsOn(const Flag& flag) const;
  Status CheckComplete() const;
  Error UsageError(const std::string& problem) const;

  std::string command_;
  std::string usage_;
  std::string summary_;
  std::vector<Flag> flags_;
  std::vector<std::pair<std::string, std::string>> examples_;
  std::vector<std::pair<std::string, std::string>> opposites_;
  size_t least_positionals_ = 0;
  size_t most_positionals_ = 0;
  std::string positional_name_;
  bool trailing_command_ = false;
  bool use_variables_ = false;

  bool help_wanted_ = false;
  std::vector<std::string> positionals_;
  std::vector<std::string> effective_;
};

// A setter that keeps the text. `target` must outlive Parse.
inline Flags::Setter StoreInto(std::string& target) {
  return [&target](std::string_view text) -> Status {
    target = text;
    return {};
  };
}

// A setter that keeps what `parse`, a function from text to a Result, makes of the value.
template <typename T, typename Parser>
Flags::Setter ParseInto(T& target, Parser parse) {
  return [&target, parse](std::string_view text) -> Status {
    auto parsed = parse(text);
    if (!parsed) return parsed.error();
    target = std::move(*parsed);
    return {};
  };
}

}  // namespace farheap
