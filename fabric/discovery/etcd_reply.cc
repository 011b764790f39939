#include "fabric/discovery/etcd_reply.h"

#include <sodium.h>

#include <charconv>
#include <nlohmann/json.hpp>

namespace farheap::fabric::etcd {
namespace {

using Json = nlohmann::json;

const Json& Member(const Json& object, const char* name) {
  static const Json absent;
  const auto found = object.find(name);
  return found == object.end() ? absent : *found;
}

std::string_view Text(const Json& value) {
  if (!value.is_string()) return {};
  return value.get_ref<const std::string&>();
}

// Numbers of 64 bits come as strings.
uint64_t Number(const Json& value) {
  const std::string_view text = Text(value);
  uint64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

std::string FromBase64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  size_t size = 0;
  sodium_base642bin(reinterpret_cast<uint8_t*>(bytes.data()), bytes.size(), text.data(), text.size(), nullptr,
                    &size, nullptr, sodium_base64_VARIANT_ORIGINAL);
  bytes.resize(size);
  return bytes;
}

}  // namespace

Result<Reply> ParseReply(std::string_view json) {
  const Json whole = Json::parse(json, nullptr, /*allow_exceptions=*/false);
  // The answers of a streaming call are wrapped.
  const Json& answer = whole.contains("result") ? Member(whole, "result") : whole;
  if (!answer.contains("header")) return Error{"its answer is not one of etcd's", EPROTO};
  Reply reply{.revision = Number(Member(Member(answer, "header"), "revision")),
              .lease = Number(Member(answer, "ID")),
              .time_to_live = Number(Member(answer, "TTL")),
              .token = std::string(Text(Member(answer, "token")))};
  // The token goes into a header.
  if (reply.token.find_first_of("\r\n") != std::string::npos) return Error{"its token is malformed", EPROTO};
  for (const Json& pair : Member(answer, "kvs"))
    reply.values.push_back(FromBase64(Text(Member(pair, "value"))));
  return reply;
}

std::string ParseError(std::string_view answer) {
  const Json whole = Json::parse(answer, nullptr, /*allow_exceptions=*/false);
  const Json& message = Member(whole.contains("message") ? whole : Member(whole, "error"), "message");
  return std::string(message.is_string() ? Text(message) : answer.substr(0, answer.find('\n')));
}

std::string ToBase64(std::string_view bytes) {
  std::string text(sodium_base64_encoded_len(bytes.size(), sodium_base64_VARIANT_ORIGINAL), '\0');
  sodium_bin2base64(text.data(), text.size(), reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(),
                    sodium_base64_VARIANT_ORIGINAL);
  text.pop_back();
  return text;
}

}  // namespace farheap::fabric::etcd
