#include "fabric/discovery/etcd_settings.h"

#include <unistd.h>

#include "common/net/address.h"
#include "common/os/read_file.h"
#include "common/text/text.h"

namespace farheap::fabric {
namespace {

constexpr uint16_t kEtcdPort = 2379;
constexpr size_t kMaxUrlBytes = 2048;

// A prefix may hold commas, so the list is split only where a scheme follows.
std::vector<std::string_view> SplitUrls(std::string_view text) {
  std::vector<std::string_view> urls;
  for (size_t comma = text.find(','); comma != std::string_view::npos;) {
    const std::string next = Lowercase(Trim(text.substr(comma + 1)));
    const bool splits = next.starts_with("http://") || next.starts_with("https://");
    if (splits) urls.push_back(Trim(std::exchange(text, text.substr(comma + 1)).substr(0, comma)));
    comma = text.find(',', splits ? 0 : comma + 1);
  }
  urls.push_back(Trim(text));
  return urls;
}

Status ParseUrls(std::string_view text, etcd::Access& access) {
  const auto malformed = [&](const std::string& reason) {
    return FormatError(EINVAL, "malformed etcd URL {}: {}", Quoted(text), reason);
  };
  if (text.find('@') < text.find('/', text.find("://") + 3))
    return Error{"an etcd URL cannot hold a login; give --etcd-user and --etcd-password-file", EINVAL};
  if (text.size() > kMaxUrlBytes) return malformed("it is longer than 2 KiB; name fewer endpoints");
  std::string_view common;
  for (const std::string_view url : SplitUrls(text)) {
    const std::string scheme = Lowercase(url.substr(0, url.find("://")));
    if ((scheme != "http" && scheme != "https") || scheme.size() == url.size())
      return malformed(
          "it is not of the form http[s]://HOST[:PORT][/PREFIX]; write it like http://10.0.0.2:2379");
    const std::string_view rest = url.substr(scheme.size() + 3);
    const std::string_view authority = rest.substr(0, rest.find('/'));
    if (authority.find(',') != std::string_view::npos)
      return malformed("an endpoint has no scheme; start each with http:// or https://");
    const Result<HostAndPort> address = ParseHostAndPort(authority, kEtcdPort);
    if (!address) return malformed(address.error().message);
    access.endpoints.push_back(Format("{}://{}", scheme, address->ToString()));
    std::string_view prefix = rest.substr(authority.size());
    while (prefix.ends_with('/')) prefix.remove_suffix(1);
    if (!prefix.empty() && !common.empty() && prefix != common)
      return malformed("its endpoints have different prefixes; give the prefix once");
    if (!prefix.empty()) common = prefix;
  }
  access.prefix = Format("{}/servers/", common.empty() ? "/farheap" : common);
  return {};
}

Result<std::string> ReadPassword(const std::string& path) {
  const Result<std::string> text = ReadFile(path, 4 * kKiB);
  if (!text) return FormatError(EINVAL, "{}; check --etcd-password-file", WithoutCure(text.error().message));
  std::string_view password = *text;
  if (password.starts_with("\xef\xbb\xbf")) password.remove_prefix(3);
  return std::string(password.substr(0, password.find_first_of("\r\n")));
}

}  // namespace

void AddEtcdFlags(Flags& flags, EtcdSettings& settings, std::string help) {
  flags.Value("etcd", "URL", std::move(help), [&settings](std::string_view text) {
    etcd::Access checked;
    settings.url = Trim(text);
    return settings.url.empty() ? Status() : ParseUrls(settings.url, checked);
  });
  flags.Path("etcd-cacert", "FILE", "trust this authority for https, in place of the system's",
             StoreInto(settings.ca_file));
  flags.Path("etcd-cert", "FILE", "show etcd this client certificate", StoreInto(settings.certificate_file));
  flags.Path("etcd-key", "FILE", "the private key of that certificate", StoreInto(settings.key_file));
  flags.Value("etcd-user", "NAME", "log in to etcd as this user", StoreInto(settings.user));
  flags.Path("etcd-password-file", "FILE", "its first line is that user's password",
             StoreInto(settings.password_file));
}

Result<etcd::Access> etcd::Access::From(const EtcdSettings& settings) {
  Access access{settings};
  if (const Status parsed = ParseUrls(Trim(settings.url), access); !parsed) return parsed.error();
  for (const std::string& path : {settings.ca_file, settings.certificate_file, settings.key_file}) {
    if (!path.empty() && ::access(path.c_str(), R_OK) != 0)
      return Error{SystemError("cannot read " + Quoted(path), errno, "check the --etcd flags").message,
                   EINVAL};
  }
  if (settings.user.empty() != settings.password_file.empty())
    return Error{"--etcd-user and --etcd-password-file go together; give both", EINVAL};
  if (settings.user.empty()) return access;
  Result<std::string> password = ReadPassword(settings.password_file);
  if (!password) return password.error();
  access.password = std::move(*password);
  return access;
}

}  // namespace farheap::fabric
