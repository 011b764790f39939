#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "common/base/result.h"
#include "common/net/request_server.h"

namespace farheap {

// Writes Prometheus's text format. The samples of one metric must be written one after another.
class MetricsText {
 public:
  // Names and values. A value may hold any bytes.
  using Labels = std::initializer_list<std::pair<std::string_view, std::string_view>>;

  // A whole number or a double, as its text.
  struct Number {
    template <std::integral T>
    Number(T whole) : text(std::to_string(whole)) {}
    Number(double real);
    std::string text;
  };

  // By convention a counter's name ends in "_total".
  void Counter(std::string_view name, std::string_view help, const Number& value, Labels labels = {});
  void Gauge(std::string_view name, std::string_view help, const Number& value, Labels labels = {});
  // For a summary or a histogram: describe it, and then write its samples.
  void Describe(std::string_view name, std::string_view help, std::string_view type);
  void Sample(std::string_view name, const Number& value, Labels labels = {});

  const std::string& text() const { return text_; }

 private:
  std::string text_;
  std::string described_;
};

// Serves GET /metrics over HTTP from inside somebody else's event loop.
class MetricsEndpoint {
 public:
  // Checks the form of HOST:PORT, [IPV6]:PORT or :PORT (every IPv4 address) without using the network.
  static Status CheckAddress(std::string_view address);
  // Port 0 picks a free port.
  static Result<MetricsEndpoint> Open(std::string_view address);

  // HOST:PORT with the port that is really in use.
  const std::string& address() const { return address_; }
  // Readable when Serve has work.
  int fd() const { return server_.fd(); }
  // Never blocks. `write` is called once for each scrape.
  void Serve(const std::function<void(MetricsText&)>& write);

 private:
  MetricsEndpoint(std::string address, RequestServer server)
      : address_(std::move(address)), server_(std::move(server)) {}

  std::string address_;
  RequestServer server_;
};

}  // namespace farheap
