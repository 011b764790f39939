#include "cli/status/cluster_status.h"

#include <algorithm>
#include <future>
#include <map>

#include "cli/status/status_text.h"
#include "common/base/log.h"
#include "common/text/json.h"
#include "common/text/size.h"
#include "common/text/table.h"
#include "common/text/text.h"
#include "fabric/discovery/membership.h"

namespace farheap {
namespace {

constexpr size_t kQueriesAtOnce = 64;

// A name keeps its spelling unless it stands for several servers.
std::vector<fabric::Url> AddressesOf(const fabric::Url& url) {
  const Result<std::vector<fabric::Url>> addresses = fabric::Resolve(url);
  return addresses && addresses->size() > 1 ? *addresses : std::vector{url};
}

}  // namespace

ClusterList ListCluster(std::vector<fabric::Url> named, const fabric::EtcdSettings& etcd) {
  ClusterList list;
  if (!etcd.url.empty()) {
    const Result<std::vector<fabric::Url>> listed = fabric::ListServers(etcd);
    if (!listed) {
      list.etcd = listed.error();
    } else if (listed->empty()) {
      list.etcd =
          FormatError(ENOENT, "etcd at {} lists no memory server; start one with the same --etcd", etcd.url);
    } else {
      named.insert(named.end(), listed->begin(), listed->end());
    }
  }
  for (const fabric::Url& url : named) {
    if (std::ranges::find(list.servers, url) == list.servers.end()) list.servers.push_back(url);
  }
  return list;
}

std::vector<ServerAnswer> QueryCluster(std::span<const fabric::Url> servers,
                                       const fabric::ConnectOptions& options) {
  std::vector<fabric::Url> urls;
  for (const fabric::Url& server : servers) std::ranges::move(AddressesOf(server), std::back_inserter(urls));
  std::vector<ServerAnswer> answers;
  while (answers.size() < urls.size()) {
    std::vector<std::future<Result<fabric::ServerStatus>>> queries;
    for (size_t i = answers.size(); i < urls.size() && queries.size() < kQueriesAtOnce; ++i)
      queries.push_back(std::async(fabric::QueryStatus, urls[i], std::cref(options)));
    for (auto& query : queries) answers.push_back({urls[answers.size()], query.get()});
  }
  return answers;
}

bool AllAnswered(std::span<const ServerAnswer> answers) {
  return std::ranges::all_of(answers,
                             [](const ServerAnswer& answer) { return static_cast<bool>(answer.status); });
}

std::string ClusterText(std::span<const ServerAnswer> answers) {
  Table table("llrrrrl");
  table.Add({"SERVER", "STATE", "GRANTED", "CAPACITY", "USED", "CLIENTS", "VERSION"});
  std::string failures;
  std::map<uint64_t, std::string> first_url;  // By incarnation.
  uint64_t used = 0;
  uint64_t capacity = 0;
  for (const auto& [url, status] : answers) {
    if (!status) {
      table.Add({url.ToString(), status.error().code == EACCES ? "wrong key" : "unreachable", "-", "-", "-",
                 "-", "-"});
      failures += Printable(status.error().message) + "\n";
    } else if (const auto [first, is_new] = first_url.emplace(status->incarnation, url.ToString()); !is_new) {
      table.Add({url.ToString(), "same as " + first->second, "-", "-", "-", "-", "-"});
    } else {
      used += status->used_bytes;
      capacity += status->capacity_bytes;
      table.Add({url.ToString(), std::string(ServerState(*status)), FormatSize(status->used_bytes),
                 FormatSize(status->capacity_bytes), PercentText(status->used_bytes, status->capacity_bytes),
                 std::to_string(status->clients.size()), status->version});
    }
  }
  table.Add({"total", Format("{} up", first_url.size()), FormatSize(used), FormatSize(capacity),
             PercentText(used, capacity), "", ""});
  return table.Text() + (failures.empty() ? "" : "\n" + failures);
}

std::string ClusterJson(std::span<const ServerAnswer> answers) {
  Json all = Json::Array();
  for (const auto& [url, status] : answers) {
    all.Push(status ? Json::FromText(ServerJson(url.ToString(), *status))
                    : Json::Object()
                          .Set("kind", "server")
                          .Set("url", url.ToString())
                          .Set("error", status.error().message));
  }
  return all.text();
}

}  // namespace farheap
