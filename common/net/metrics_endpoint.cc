#include "common/net/metrics_endpoint.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cmath>
#include <memory>
#include <vector>

#include "common/base/page.h"
#include "common/text/json.h"
#include "common/text/number.h"
#include "common/text/text.h"

namespace farheap {
namespace {

constexpr size_t kLongestRequest = 8 * kKiB;

struct HostAndPort {
  std::string host;
  std::string port;
};

Result<HostAndPort> SplitAddress(std::string_view typed) {
  const std::string_view address = Trim(typed);
  const Error malformed{Quoted(typed) + " is not HOST:PORT; write it like 127.0.0.1:9470 or [::1]:9470",
                        EINVAL};
  const size_t colon = address.rfind(':');
  if (colon == std::string_view::npos) return malformed;
  std::string_view host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  } else if (host.find_first_of(":/[] ") != std::string_view::npos) {
    return malformed;
  }
  const Result<uint64_t> port = ParseCount(address.substr(colon + 1), 0, UINT16_MAX);
  if (!port) return malformed;
  return HostAndPort{host.empty() ? "0.0.0.0" : std::string(host), std::to_string(*port)};
}

Result<Fd> Listen(const HostAndPort& address, const std::string& step) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int code = getaddrinfo(address.host.c_str(), address.port.c_str(), &hints, &first); code != 0) {
    return Error{step + ": " + Lowercase(gai_strerror(code)) + "; give an address of this host", EINVAL};
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  int code = 0;
  for (const addrinfo* each = first; each != nullptr && code != EADDRINUSE; each = each->ai_next) {
    Fd listener(socket(each->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    const int on = 1;
    if (listener && setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        bind(listener.get(), each->ai_addr, each->ai_addrlen) == 0 && listen(listener.get(), 64) == 0) {
      return listener;
    }
    code = errno;
  }
  return SystemError(step, code,
                     code == EADDRNOTAVAIL ? "give an address of this host" : "choose another port");
}

uint16_t LocalPort(int socket) {
  sockaddr_in6 address{};  // Both families keep the port in the same place.
  socklen_t size = sizeof address;
  getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

std::string Response(std::string_view status, const std::string& body, bool with_body) {
  std::string response = "HTTP/1.1 ";
  response.append(status).append(
      "\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nAllow: GET, HEAD");
  response.append("\r\nContent-Length: ")
      .append(std::to_string(body.size()))
      .append("\r\nConnection: close\r\n\r\n");
  return with_body ? response + body : response;
}

std::string EscapeLabel(std::string_view value) {
  std::string escaped;
  for (const char c : ValidUtf8(value)) {
    if (c == '\\' || c == '"' || c == '\n') escaped += '\\';
    escaped += c == '\n' ? 'n' : c;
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
  text_.append("# HELP ").append(name).append(" ").append(help).append("\n");
  text_.append("# TYPE ").append(name).append(" ").append(type).append("\n");
}

void MetricsText::Sample(std::string_view name, const Number& value, Labels labels) {
  text_ += name;
  char separator = '{';
  for (const auto& [label, label_value] : labels) {
    text_ += std::exchange(separator, ',');
    text_.append(label).append("=\"").append(EscapeLabel(label_value)).append("\"");
  }
  text_.append(labels.size() == 0 ? " " : "} ").append(value.text).append("\n");
}

Status MetricsEndpoint::CheckAddress(std::string_view address) {
  if (const Result<HostAndPort> parts = SplitAddress(address); !parts) return parts.error();
  return {};
}

Result<MetricsEndpoint> MetricsEndpoint::Open(std::string_view address) {
  const Result<HostAndPort> parts = SplitAddress(address);
  if (!parts) return parts.error();
  Result<Fd> listener = Listen(*parts, "cannot serve metrics on " + std::string(address));
  if (!listener) return listener.error();
  std::string bound = parts->host.find(':') == std::string::npos ? parts->host : "[" + parts->host + "]";
  bound.append(":").append(std::to_string(LocalPort(listener->get())));
  Result<RequestServer> server = RequestServer::Create(
      std::move(*listener), {.terminator = "\r\n\r\n", .longest_request = kLongestRequest});
  if (!server) return server.error();
  return MetricsEndpoint(std::move(bound), std::move(*server));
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
