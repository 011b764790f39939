#include "common/net/metrics_endpoint.h"

#include <cmath>
#include <vector>

#include "common/base/log.h"
#include "common/base/page.h"
#include "common/net/socket.h"
#include "common/text/json.h"
#include "common/text/text.h"

namespace farheap {
namespace {

constexpr size_t kLongestRequest = 8 * kKiB;

Result<Fd> Listen(const HostAndPort& address, const std::string& step) {
  std::string reason;
  const Result<std::vector<Address>> addresses = LookUp(address.host, address.port, &reason);
  if (!addresses) return FormatError(EINVAL, "{}: {}; give an address of this host", step, Lowercase(reason));
  int code = 0;
  for (auto each = addresses->begin(); each != addresses->end() && code != EADDRINUSE; ++each) {
    Result<Fd> listener = ListenTcp(*each, 64);
    if (listener) return listener;
    code = listener.error().code;
  }
  return SystemError(step, code,
                     code == EADDRNOTAVAIL ? "give an address of this host" : "choose another port");
}

std::string Response(std::string_view status, const std::string& body, bool with_body) {
  return Format(
      "HTTP/1.1 {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nAllow: GET, HEAD\r\n"
      "Content-Length: {}\r\nConnection: close\r\n\r\n{}",
      status, body.size(), with_body ? body : "");
}

std::string EscapeLabel(std::string_view value) {
  std::string escaped;
  const std::string text = ValidUtf8(value);
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find('\n', start), text.size());
    for (const char c : Printable(text.substr(start, end - start))) {
      if (c == '\\' || c == '"') escaped += '\\';
      escaped += c;
    }
    if (end < text.size()) escaped += "\\n";
    start = end + 1;
  }
  return escaped;
}

}  // namespace

MetricsText::Number::Number(double real) : text(std::isfinite(real) ? Json(real).text() : "NaN") {}

void MetricsText::Counter(std::string_view name, std::string_view help, const Number& value, Labels labels) {
  Describe(name, help, "counter");
  Sample(name, value, labels);
}

void MetricsText::Gauge(std::string_view name, std::string_view help, const Number& value, Labels labels) {
  Describe(name, help, "gauge");
  Sample(name, value, labels);
}

void MetricsText::Describe(std::string_view name, std::string_view help, std::string_view type) {
  if (name == described_) return;
  described_ = name;
  text_ += Format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
}

void MetricsText::Sample(std::string_view name, const Number& value, Labels labels) {
  text_ += name;
  char separator = '{';
  for (const auto& [label, label_value] : labels) {
    text_ += Format("{}{}=\"{}\"", std::exchange(separator, ','), label, EscapeLabel(label_value));
  }
  text_.append(labels.size() == 0 ? " " : "} ").append(value.text).append("\n");
}

Status MetricsEndpoint::CheckAddress(std::string_view address) {
  if (const Result<HostAndPort> parts = ParseListenAddress(address); !parts) return parts.error();
  return {};
}

Result<MetricsEndpoint> MetricsEndpoint::Open(std::string_view address) {
  const Result<HostAndPort> parts = ParseListenAddress(address);
  if (!parts) return parts.error();
  Result<Fd> listener = Listen(*parts, Format("cannot serve metrics on {}", address));
  if (!listener) return listener.error();
  const Result<Address> bound = Address::OfSocket(listener->get());
  if (!bound) return bound.error();
  Result<RequestServer> server = RequestServer::Create(
      std::move(*listener), {.terminator = "\r\n\r\n", .longest_request = kLongestRequest});
  if (!server) return server.error();
  return MetricsEndpoint(HostAndPort{parts->host, bound->Port()}.ToString(), std::move(*server));
}

void MetricsEndpoint::Serve(const std::function<void(MetricsText&)>& write) {
  server_.Serve([&write](std::string_view request) {
    const std::vector<std::string_view> words = Split(request.substr(0, request.find('\r')), ' ');
    if (words.size() != 3) return Response("400 Bad Request", "This is not HTTP.\n", true);
    const bool get = words[0] == "GET";
    if (!get && words[0] != "HEAD") return Response("405 Method Not Allowed", "Use GET.\n", true);
    const std::string_view path = words[1].substr(0, words[1].find('?'));
    if (path != "/metrics" && path != "/")
      return Response("404 Not Found", "The metrics are at /metrics.\n", get);
    MetricsText metrics;
    write(metrics);
    return Response("200 OK", metrics.text(), get);
  });
}

}  // namespace farheap
