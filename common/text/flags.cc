#include "common/text/flags.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>

#include "common/base/log.h"
#include "common/text/size.h"
#include "common/text/text.h"

namespace farheap {
namespace {

Result<std::string> AbsolutePath(std::string_view path) {
  if (path.empty()) return Error{"the path is empty; name a file or directory", EINVAL};
  if (path.starts_with('/')) return std::string(path);
  std::array<char, PATH_MAX> directory{};
  if (getcwd(directory.data(), directory.size()) == nullptr) {
    return SystemError("cannot find the current directory", errno, "give an absolute path");
  }
  std::string absolute = directory.data();
  if (!absolute.ends_with('/')) absolute += '/';
  return absolute.append(path);
}

Result<std::string> TrueOrFalse(std::string_view text) {
  const std::string word = Lowercase(Trim(text));
  if (word == "true" || word == "1" || word == "yes" || word == "on") return std::string("true");
  if (word == "false" || word == "0" || word == "no" || word == "off") return std::string("false");
  return Error{Quoted(text) + " is neither true nor false; write 1 or 0", EINVAL};
}

bool StartsWithDigit(std::string_view text) { return !text.empty() && text[0] >= '0' && text[0] <= '9'; }

bool IsUrl(std::string_view word) {
  const size_t scheme = word.find_first_not_of("abcdefghijklmnopqrstuvwxyz");
  return scheme != std::string_view::npos && word.substr(scheme).starts_with("://");
}

std::vector<std::string_view> SplitList(std::string_view list, std::string_view value_name) {
  std::vector<std::string_view> items;
  for (std::string_view item : Split(list, ',')) {
    // As in "work=1,5G". The setter gets it whole, and can say what is wrong with it.
    const bool decimal_comma = value_name.ends_with("=SIZE") && !items.empty() && StartsWithDigit(item) &&
                               item.find('=') == std::string_view::npos;
    if (decimal_comma) {
      items.back() = {items.back().begin(), item.end()};
      continue;
    }
    for (size_t scheme = item.find("://"); scheme != std::string_view::npos;
         scheme = item.find("://", scheme + 1)) {
      const size_t space = item.find_last_of(" \t\n", scheme);
      if (space == std::string_view::npos || item.find('#') < space) continue;
      items.push_back(Trim(item.substr(0, space)));
      item.remove_prefix(space + 1);
      scheme -= space + 1;
    }
    items.push_back(item);
  }
  return items;
}

// As in "--local 4 GB". A size of many digits is in bytes, and the next word is then something else.
bool IsSplitSize(std::string_view number, std::string_view unit) {
  return number.size() < 7 && StartsWithDigit(number) &&
         number.find_first_not_of("0123456789.") == std::string_view::npos && !StartsWithDigit(unit) &&
         !unit.starts_with('.') && !Trim(unit).empty() && (unit == "%" || ParseSize(Format("1{}", unit)));
}

}  // namespace

Flags::Flags(std::string command, std::string usage, std::string summary)
    : command_(std::move(command)), usage_(std::move(usage)), summary_(std::move(summary)) {}

void Flags::Value(std::string name, std::string value_name, std::string help, Setter set) {
  flags_.push_back({Kind::kValue, std::move(name), std::move(value_name), std::move(help), std::move(set)});
}

void Flags::Path(std::string name, std::string value_name, std::string help, Setter set) {
  flags_.push_back({Kind::kPath, std::move(name), std::move(value_name), std::move(help), std::move(set)});
}

void Flags::List(std::string name, std::string value_name, std::string help, Setter add) {
  flags_.push_back({Kind::kList, std::move(name), std::move(value_name), std::move(help), std::move(add)});
}

void Flags::Switch(std::string name, std::string help, std::function<void(bool)> set) {
  Setter from_text = [set = std::move(set)](std::string_view text) -> Status {
    set(text == "true");
    return {};
  };
  flags_.push_back({Kind::kSwitch, std::move(name), "", std::move(help), std::move(from_text)});
}

void Flags::Switch(std::string name, std::string help, bool& target) {
  Switch(std::move(name), std::move(help), [&target](bool on) { target = on; });
}

void Flags::Require(std::string_view name) {
  for (Flag& flag : flags_) flag.required = flag.required || flag.name == name;
}

void Flags::UseVariables() {
  use_variables_ = true;
  for (Flag& flag : flags_) flag.has_variable = true;
}

void Flags::UseVariable(std::string_view name) {
  for (Flag& flag : flags_) flag.has_variable = flag.has_variable || flag.name == name;
}

void Flags::Positionals(size_t least, size_t most, std::string what) {
  least_positionals_ = least;
  most_positionals_ = most;
  positional_name_ = std::move(what);
}

void Flags::TrailingCommand() {
  Positionals(1, SIZE_MAX, "a command to run");
  trailing_command_ = true;
}

void Flags::Example(std::string what, std::string command_line) {
  examples_.emplace_back(std::move(what), std::move(command_line));
}

Status Flags::Parse(std::span<const std::string> args) {
  const Result<std::vector<Assignment>> assignments = Scan(args);
  if (!assignments) return assignments.error();
  if (help_wanted_) return {};
  for (const auto& [flag, value] : *assignments) {
    if (Status set = Assign(*flag, value, "--" + flag->name); !set) return set;
  }
  for (Flag& flag : flags_) {
    if (flag.given || !flag.has_variable) continue;
    const std::string variable = VariableName(flag.name);
    const char* value = std::getenv(variable.c_str());
    if (value == nullptr || Trim(value).empty()) continue;
    if (const Flag* opposite = OppositeThatIsOn(flag); opposite != nullptr && !opposite->from_variable)
      continue;
    flag.from_variable = true;
    if (Status set = Assign(flag, value, variable); !set) return set;
  }
  return CheckComplete();
}

std::optional<int> Flags::ParseOrExplain(std::span<const std::string> args, int failure_status) {
  if (const Status parsed = Parse(args); !parsed) {
    Log(parsed.error().message);
    return failure_status;
  }
  if (!help_wanted_) return {};
  return std::fputs(Help().c_str(), stdout) < 0 ? failure_status : 0;
}

Result<std::vector<Flags::Assignment>> Flags::Scan(std::span<const std::string> args) {
  std::vector<Assignment> assignments;
  bool flags_ended = false;
  for (size_t i = 0; i < args.size() && !help_wanted_; ++i) {
    const std::string_view word = args[i];
    if (flags_ended || !word.starts_with('-') || word == "-") {
      positionals_.emplace_back(word);
      flags_ended = flags_ended || trailing_command_;
    } else if (word == "--") {
      flags_ended = true;
    } else if (word == "--help" || word == "-h") {
      help_wanted_ = true;
    } else {
      const size_t equals = word.find('=');
      const Result<Flag*> found = Find(word.substr(0, equals));
      if (!found) return found.error();
      Flag* flag = *found;
      if (equals != std::string_view::npos) {
        assignments.emplace_back(flag, word.substr(equals + 1));
      } else if (flag->kind == Kind::kSwitch) {
        assignments.emplace_back(flag, "true");
      } else if (i + 1 < args.size() && !args[i + 1].starts_with("--")) {
        assignments.emplace_back(flag, args[++i]);
      } else {
        return Error{"--" + flag->name + " has no value; write --" + flag->name + " " + flag->value_name,
                     EINVAL};
      }
      while (flag->kind == Kind::kList && i + 1 < args.size() && IsUrl(args[i + 1]))
        assignments.emplace_back(flag, args[++i]);
      const std::string_view value = assignments.back().second;
      if (flag->value_name == "SIZE" && i + 1 < args.size() && IsSplitSize(value, args[i + 1])) {
        return FormatError(EINVAL, "--{0}: a space separates the size from its unit; write --{0} {1}{2}",
                           flag->name, value, args[i + 1]);
      }
    }
  }
  return assignments;
}

Result<Flags::Flag*> Flags::Find(std::string_view typed) {
  const std::string_view name = typed.substr(std::min(typed.find_first_not_of('-'), typed.size()));
  std::vector<std::string_view> names = {"help"};
  for (Flag& flag : flags_) {
    if (typed.size() == name.size() + 2 && flag.name == name) return &flag;
    names.emplace_back(flag.name);
  }
  const std::string problem = "unknown flag " + Quoted(typed);
  const std::string_view closest = ClosestName(name, names);
  if (closest.empty()) return UsageError(problem);
  return Error{problem + "; did you mean '--" + std::string(closest) + "'?", EINVAL};
}

Status Flags::Assign(Flag& flag, std::string_view value, const std::string& source) {
  const auto blame = [&](const Error& error) {
    // systemd's EnvironmentFile takes the rest of the line for the value.
    if (std::min(value.find(" #"), value.find("\t#")) != std::string_view::npos)
      return FormatError(EINVAL, "{}: {} ends in a comment; put that on a line of its own", source,
                         Quoted(value));
    return Error{source + ": " + error.message, error.code};
  };
  std::vector<std::string_view> items = {value};
  if (flag.kind == Kind::kList) items = SplitList(value, flag.value_name);
  if (items.empty()) return blame({"the value is empty; give a " + flag.value_name, EINVAL});
  flag.given = true;
  for (const std::string_view item : items) {
    Result<std::string> plain = std::string(item);
    if (flag.kind == Kind::kPath) plain = AbsolutePath(item);
    if (flag.kind == Kind::kSwitch) plain = TrueOrFalse(item);
    if (!plain) return blame(plain.error());
    if (const Status set = flag.set(*plain); !set) return blame(set.error());
    flag.on = flag.kind == Kind::kSwitch && *plain == "true";
    effective_.push_back("--" + flag.name + "=" + *plain);
  }
  return {};
}

const Flags::Flag* Flags::OppositeThatIsOn(const Flag& flag) const {
  for (const auto& [one, other] : opposites_) {
    if (flag.name != one && flag.name != other) continue;
    const auto opposite = std::ranges::find(flags_, flag.name == one ? other : one, &Flag::name);
    if (opposite->on) return &*opposite;
  }
  return nullptr;
}

Status Flags::CheckComplete() const {
  for (const Flag& flag : flags_) {
    if (const Flag* opposite = OppositeThatIsOn(flag); flag.on && opposite != nullptr)
      return FormatError(EINVAL, "--{} and --{} are opposites; give only one", flag.name, opposite->name);
    if (!flag.required || flag.given) continue;
    const std::string variable = use_variables_ ? " or set " + VariableName(flag.name) : "";
    return Error{"--" + flag.name + " is missing; give --" + flag.name + " " + flag.value_name + variable,
                 EINVAL};
  }
  if (positionals_.size() < least_positionals_) return UsageError(positional_name_ + " is missing");
  if (positionals_.size() > most_positionals_) {
    if (positionals_[most_positionals_].starts_with('#'))
      return Error{"the flags end in a comment; put that on a line of its own", EINVAL};
    return UsageError("unexpected argument " + Quoted(positionals_[most_positionals_]));
  }
  return {};
}

Error Flags::UsageError(const std::string& problem) const {
  return {problem + "; see '" + command_ + " --help'", EINVAL};
}

bool Flags::Given(std::string_view name) const {
  return std::any_of(flags_.begin(), flags_.end(),
                     [&](const Flag& flag) { return flag.given && flag.name == name; });
}

bool Flags::FromVariable(std::string_view name) const {
  return std::ranges::any_of(flags_,
                             [&](const Flag& flag) { return flag.from_variable && flag.name == name; });
}

std::string Flags::Help() const {
  constexpr size_t kHelpColumn = 26;
  std::string help = "Usage: " + command_ + " " + usage_ + "\n\n" + summary_ + "\n\nFlags:\n";
  const auto add_row = [&](std::string left, std::string_view right) {
    left.resize(std::max(kHelpColumn, left.size() + 2), ' ');
    help.append(left).append(right).append("\n");
  };
  for (const Flag& flag : flags_) {
    if (flag.help.empty()) continue;
    add_row("  --" + flag.name + " " + flag.value_name,
            flag.help + (flag.kind == Kind::kList ? " (repeatable)" : ""));
  }
  add_row("  --help", "show this text");
  std::vector<std::string> variables;
  std::vector<std::string> others;
  for (const Flag& flag : flags_) {
    if (!flag.has_variable) others.push_back("--" + flag.name);
    if (flag.has_variable && !use_variables_) variables.push_back(VariableName(flag.name));
  }
  if (use_variables_) {
    help += Format("\nEach flag --some-name is also the variable FARHEAP_SOME_NAME. The flag wins.\n{}",
                   others.empty() ? "" : Format("These have no variable: {}.\n", Join(others, ", ")));
  }
  if (!variables.empty()) help += "\nVariables: " + Join(variables, ", ") + ". The flag wins.\n";
  if (!examples_.empty()) help += "\nExamples:\n";
  for (const auto& [what, command_line] : examples_) {
    help.append("  # ").append(what).append("\n  ").append(command_line).append("\n");
  }
  return help;
}

std::string Flags::VariableName(std::string_view flag) {
  std::string name = "FARHEAP_";
  for (const char c : flag)
    name += c == '-' ? '_' : static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return name;
}

}  // namespace farheap
