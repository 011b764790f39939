#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <vector>

namespace farheap {

// One JSON value, kept as its text. This header is cheap to include; reading JSON is nlohmann's job.
//
//   Json::Object().Set("pid", 7).Set("servers", Json::Array().Push("tcp://a")).text()
class Json {
 public:
  static Json Object() { return FromText("{}"); }
  static Json Array() { return FromText("[]"); }
  // `text` must be valid JSON already.
  static Json FromText(std::string text);

  Json() = default;  // null
  template <std::integral T>
  Json(T number) : text_(std::to_string(number)) {}
  Json(bool truth) : text_(truth ? "true" : "false") {}
  // Infinities and NaN become null.
  Json(double number);
  // Any bytes: those that are not UTF-8 become U+FFFD. The text is ASCII, so it cannot drive a terminal.
  Json(std::string_view string);
  Json(const char* string) : Json(std::string_view{string}) {}
  Json(const std::string& string) : Json(std::string_view{string}) {}
  template <typename T>
  Json(const std::vector<T>& items) : text_("[]") {
    for (const T& item : items) Push(item);
  }

  // Adds a member to an object, which must not have that key yet.
  Json& Set(std::string_view key, const Json& value);
  // Adds an item to an array.
  Json& Push(const Json& item);

  // On one line, with no newline at its end.
  const std::string& text() const { return text_; }

 private:
  Json& Append(std::string_view element);

  std::string text_ = "null";
};

// `bytes` with U+FFFD in place of whatever is not UTF-8.
std::string ValidUtf8(std::string_view bytes);

}  // namespace farheap
