#include "fabric/discovery/etcd_client.h"

#include "common/text/json.h"
#include "common/text/text.h"
#include "fabric/discovery/http_post.h"

namespace farheap::fabric::etcd {
namespace {

constexpr std::string_view kNeedsGateway =
    "start etcd with --enable-grpc-gateway (in a config file: 'enable-grpc-gateway: true'), and name it and "
    "not a grpc-proxy";

std::string Field(std::string_view name, const auto& value) {
  return Format("\"{}\":{}", name, Json(Format("{}", value)).text());
}

Error Refusal(const HttpAnswer& answer) {
  if (answer.status == 404) return FormatError(EPROTO, "it has no JSON gateway; {}", kNeedsGateway);
  const std::string reason = ParseError(answer.body);
  const auto says = [&](std::string_view words) { return reason.find(words) != std::string::npos; };
  if (says("CommonName"))
    return {
        "with logins enabled, it refuses a client certificate that has a common name; use one without, and "
        "--etcd-user",
        EACCES};
  if (says("user name is empty") || says("authentication") || says("permission denied") || says("auth token"))
    return FormatError(EACCES,
                       "it says {}; check --etcd-user, its password, and its role's right to the prefix",
                       Quoted(reason));
  return FormatError(EPROTO, "it answers with HTTP status {} {}", answer.status, Quoted(reason));
}

}  // namespace

Result<Reply> Client::Send(std::string_view method, const std::string& fields, size_t lines) {
  const Result<HttpAnswer> answer = Post({.url = Format("{}/v3/{}", access_.endpoints[endpoint_], method),
                                          .body = "{" + fields + "}",
                                          .authorization = token_,
                                          .timeout = timeout_ / access_.endpoints.size(),
                                          .lines = lines,
                                          .cancel_fd = cancel_fd_},
                                         access_.settings);
  if (!answer && answer.error().code == EPROTONOSUPPORT)
    return FormatError(EPROTO, "it does not speak HTTP; check whether it wants https://, or {}",
                       kNeedsGateway);
  if (!answer) return answer.error();
  if (answer->status != 200) return Refusal(*answer);
  local_host_ = answer->local_host;
  const std::string_view body = answer->body;
  return ParseReply(lines > 0 ? body.substr(0, body.find('\n')) : body);
}

// A token lapses when it is not used, and when its member restarts.
Result<Reply> Client::CallLoggedIn(std::string_view method, const std::string& fields, size_t lines) {
  if (access_.settings.user.empty()) return Send(method, fields, lines);
  if (!token_.empty()) {
    Result<Reply> reply = Send(method, fields, lines);
    if (reply || (reply.error().code != EACCES && reply.error().code != EPROTO)) return reply;
    token_.clear();
  }
  const Result<Reply> login =
      Send("auth/authenticate",
           Field("name", access_.settings.user) + "," + Field("password", access_.password), 0);
  if (!login) return login.error();
  token_ = login->token;
  return Send(method, fields, lines);
}

Result<Reply> Client::Call(std::string_view method, const std::string& fields, size_t lines) {
  std::optional<Error> failure;
  for (size_t tries = 0; tries < access_.endpoints.size(); ++tries) {
    Result<Reply> reply = CallLoggedIn(method, fields, lines);
    if (reply || reply.error().code == ECANCELED) return reply;
    // A member that refuses says more than one that is down.
    if (!failure || reply.error().code == EACCES || reply.error().code == EPROTO) failure = reply.error();
    endpoint_ = (endpoint_ + 1) % access_.endpoints.size();
  }
  return failure.value_or(Error{});
}

std::string Client::RangeFields() const {
  std::string end = access_.prefix;
  ++end.back();
  return Format("{},{}", Field("key", ToBase64(access_.prefix)), Field("range_end", ToBase64(end)));
}

Result<Reply> Client::List() { return Call("kv/range", RangeFields()); }

Status Client::Watch(uint64_t revision) {
  // The first line confirms the watch. The second is a change, or news that the history is compacted.
  const Result<Reply> reply =
      Call("watch",
           Format("\"create_request\":{{{},{}}}", RangeFields(), Field("start_revision", revision + 1)), 2);
  return reply ? Status() : reply.error();
}

Result<uint64_t> Client::GrantLease(std::chrono::seconds time_to_live) {
  const Result<Reply> reply = Call("lease/grant", Field("TTL", time_to_live.count()));
  if (!reply) return reply.error();
  if (reply->lease == 0) return Error{"it grants no lease", EPROTO};
  return reply->lease;
}

Result<bool> Client::RenewLease(uint64_t lease) {
  const Result<Reply> reply = Call("lease/keepalive", Field("ID", lease));
  if (!reply) return reply.error();
  return reply->time_to_live > 0;
}

void Client::RevokeLease(uint64_t lease) { static_cast<void>(Call("lease/revoke", Field("ID", lease))); }

Result<Reply> Client::Get(const std::string& name) {
  return Call("kv/range", Field("key", ToBase64(access_.prefix + name)));
}

Status Client::Put(const std::string& name, const std::string& value, uint64_t lease) {
  const Result<Reply> reply = Call("kv/put", Format("{},{},{}", Field("key", ToBase64(access_.prefix + name)),
                                                    Field("value", ToBase64(value)), Field("lease", lease)));
  return reply ? Status() : reply.error();
}

}  // namespace farheap::fabric::etcd
