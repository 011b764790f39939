#pragma once

#include <cerrno>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace farheap {

// What failed, why, and what to do, as one line without the program's name.
struct Error {
  std::string message;
  int code = 0;  // An errno value, or 0 where none applies.
};

// "STEP: the system's reason", followed by "; CURE" if there is one. A limit of this process that can cause
// the error is named as the cure.
Error SystemError(std::string_view step, int code = errno, std::string_view cure = {});

// A value, or the reason why there is none.
template <typename T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}
  Result(Error error) : error_(std::move(error)) {}

  explicit operator bool() const { return value_.has_value(); }
  T& operator*() { return value_.value(); }
  const T& operator*() const { return value_.value(); }
  T* operator->() { return &value_.value(); }
  const T* operator->() const { return &value_.value(); }
  const Error& error() const { return error_; }
  T value_or(T other) const& { return value_.value_or(std::move(other)); }

 private:
  std::optional<T> value_;
  Error error_;
};

// Success (`return {};`), or the reason for failure.
class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(Error error) : error_(std::move(error)) {}

  explicit operator bool() const { return !error_.has_value(); }
  const Error& error() const { return error_.value(); }

 private:
  std::optional<Error> error_;
};

}  // namespace farheap
