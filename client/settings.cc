#include "client/settings.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "common/base/log.h"
#include "common/os/host_name.h"
#include "common/text/text.h"
#include "fabric/url.h"

namespace farheap {
namespace {

std::optional<size_t> ParseCount(std::string_view text) {
  uint16_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc{} || end != text.data() + text.size() || count == 0) return std::nullopt;
  return count;
}

fabric::Owner OwnerFor(const StoreSettings& settings) {
  std::array<char, 4096> strings{};
  passwd entry{};
  passwd* user = nullptr;
  getpwuid_r(geteuid(), &entry, strings.data(), strings.size(), &user);
  return {.host = HostName(),
          .user = user != nullptr ? user->pw_name : std::to_string(geteuid()),
          .program = settings.owner_program.empty() ? program_invocation_short_name : settings.owner_program,
          .pid = static_cast<uint32_t>(settings.owner_pid != 0 ? settings.owner_pid : getpid())};
}

}  // namespace

Result<Redundancy> Redundancy::Parse(std::string_view text) {
  constexpr std::string_view kCopies = "copies=";
  std::optional<Redundancy> parsed;
  if (text == "none") {
    parsed = Redundancy{};
  } else if (text.starts_with(kCopies)) {
    if (const auto copies = ParseCount(text.substr(kCopies.size()))) parsed = Redundancy{1, *copies - 1};
  } else if (const size_t plus = text.find('+'); plus != std::string_view::npos) {
    const auto data = ParseCount(text.substr(0, plus));
    const auto spare = ParseCount(text.substr(plus + 1));
    if (data && spare) parsed = Redundancy{*data, *spare};
  }
  if (!parsed) {
    return FormatError(EINVAL,
                       "'{}' is not a redundancy; use none, copies=N or K+M with numbers from 1, such as "
                       "copies=2 or 4+2",
                       Printable(text));
  }
  if (parsed->pieces() > kMaxPieces) {
    return FormatError(EINVAL, "redundancy '{}' has too many pieces; use at most {} in all", text,
                       kMaxPieces);
  }
  return *parsed;
}

std::string Redundancy::ToString() const {
  if (spare == 0) return "none";
  if (data == 1) return Format("copies={}", pieces());
  return Format("{}+{}", data, spare);
}

bool StoreSettings::Encrypts() const {
  const auto on_this_host = [](const std::string& text) {
    const Result<fabric::Url> url = fabric::ParseUrl(text);
    return url && url->scheme == fabric::Scheme::kShm;
  };
  if (encrypt || no_encrypt) return encrypt;
  return !etcd.url.empty() || !spill_dir.empty() || !std::ranges::all_of(servers, on_this_host);
}

Result<fabric::ConnectOptions> ConnectOptionsFor(const StoreSettings& settings) {
  fabric::ConnectOptions options{.name = settings.client_name,
                                 .traffic_class = settings.traffic_class,
                                 .source_address = settings.source_address,
                                 .owner = OwnerFor(settings)};
  if (settings.key_file.empty()) return options;
  const auto key = fabric::Key::FromFile(settings.key_file);
  if (!key) return key.error();
  options.key = *key;
  return options;
}

}  // namespace farheap
