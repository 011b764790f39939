#include "common/text/json.h"

#include <nlohmann/json.hpp>

#include "common/base/format.h"

namespace farheap {

Json Json::FromText(std::string text) {
  Json value;
  value.text_ = std::move(text);
  return value;
}

Json::Json(double number) : text_(nlohmann::json(number).dump()) {}

Json::Json(std::string_view string)
    : text_(nlohmann::json(string).dump(-1, ' ', /*ensure_ascii=*/true,
                                        nlohmann::json::error_handler_t::replace)) {}

Json& Json::Set(std::string_view key, const Json& value) {
  return Append(Format("{}: {}", Json(key).text_, value.text_));
}

Json& Json::Push(const Json& item) { return Append(item.text_); }

Json& Json::Append(std::string_view element) {
  const bool empty = text_.size() == 2;
  text_.insert(text_.size() - 1, std::string(empty ? "" : ", ").append(element));
  return *this;
}

std::string ValidUtf8(std::string_view bytes) {
  return nlohmann::json::parse(Json(bytes).text()).get<std::string>();
}

}  // namespace farheap
