#include "fabric/discovery/http_post.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <memory>

#include "common/base/destroy.h"
#include "common/base/page.h"
#include "common/net/socket.h"

namespace farheap::fabric::etcd {
namespace {

constexpr size_t kLongestAnswer = 16 * kMiB;
// Silence may also mean that the other side hangs, or is cut off from its cluster.
constexpr Duration kLongestStream = std::chrono::seconds(15);

size_t Append(char* bytes, size_t /*size*/, size_t count, void* body) {
  auto& text = *static_cast<std::string*>(body);
  return text.append(bytes, count).size() > kLongestAnswer ? 0 : count;
}

void Configure(CURL* easy, const HttpRequest& request, const EtcdSettings& tls) {
  curl_easy_setopt(easy, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request.body.c_str());
  curl_easy_setopt(easy, CURLOPT_PROXY, "");
  curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  if (!tls.ca_file.empty()) {
    curl_easy_setopt(easy, CURLOPT_CAINFO, tls.ca_file.c_str());
    curl_easy_setopt(easy, CURLOPT_CAPATH, nullptr);
  }
  if (!tls.certificate_file.empty()) curl_easy_setopt(easy, CURLOPT_SSLCERT, tls.certificate_file.c_str());
  if (!tls.key_file.empty()) curl_easy_setopt(easy, CURLOPT_SSLKEY, tls.key_file.c_str());
}

Result<CURLcode> Perform(CURLM* multi, const HttpRequest& request, const std::string& body) {
  const Time start = Clock::now();
  for (int running = 1;;) {
    if (curl_multi_perform(multi, &running) != CURLM_OK) return CURLE_OUT_OF_MEMORY;
    const auto lines = static_cast<size_t>(std::ranges::count(body, '\n'));
    if (request.lines > 0 && lines >= request.lines) return CURLE_OK;
    if (running == 0) return curl_multi_info_read(multi, &running)->data.result;
    const bool streaming = request.lines > 0 && lines > 0;
    const Time deadline = start + (streaming ? kLongestStream : request.timeout);
    const int64_t left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    if (left <= 0 && streaming) return CURLE_OK;
    if (left <= 0) return Error{"it does not answer", ETIMEDOUT};
    curl_waitfd cancel{request.cancel_fd, CURL_WAIT_POLLIN};
    curl_multi_poll(multi, &cancel, request.cancel_fd < 0 ? 0 : 1, static_cast<int>(left), nullptr);
    if (cancel.revents != 0) return SystemReason(ECANCELED);
  }
}

Error Failure(CURLcode code, const std::string& reason) {
  if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
    return {reason + "; give its authority's PEM file as --etcd-cacert, and a name that its certificate has",
            EACCES};
  if (code == CURLE_SSL_CERTPROBLEM || reason.find("certificate") != std::string::npos)
    return {reason + "; check --etcd-cert and --etcd-key", EACCES};
  return {reason,
          code == CURLE_UNSUPPORTED_PROTOCOL || code == CURLE_GOT_NOTHING ? EPROTONOSUPPORT : EHOSTUNREACH};
}

}  // namespace

Result<HttpAnswer> Post(const HttpRequest& request, const EtcdSettings& tls) {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  HttpAnswer answer;
  std::array<char, CURL_ERROR_SIZE> reason{};
  const std::unique_ptr<curl_slist, Destroy<curl_slist_free_all>> headers(
      curl_slist_append(nullptr, "Content-Type: application/json"));
  const std::unique_ptr<CURLM, Destroy<curl_multi_cleanup>> multi(curl_multi_init());
  const std::unique_ptr<CURL, Destroy<curl_easy_cleanup>> easy(curl_easy_init());
  if (started != CURLE_OK || !headers || !multi || !easy) return Error{"libcurl does not start", ENOMEM};
  if (!request.authorization.empty())
    curl_slist_append(headers.get(), ("Authorization: " + request.authorization).c_str());
  Configure(easy.get(), request, tls);
  curl_easy_setopt(easy.get(), CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(easy.get(), CURLOPT_WRITEFUNCTION, Append);
  curl_easy_setopt(easy.get(), CURLOPT_WRITEDATA, &answer.body);
  curl_easy_setopt(easy.get(), CURLOPT_ERRORBUFFER, reason.data());
  curl_multi_add_handle(multi.get(), easy.get());

  const Result<CURLcode> outcome = Perform(multi.get(), request, answer.body);
  if (!outcome) return outcome.error();
  if (*outcome != CURLE_OK)
    return Failure(*outcome, reason[0] != 0 ? reason.data() : curl_easy_strerror(*outcome));
  const char* local = nullptr;
  curl_easy_getinfo(easy.get(), CURLINFO_RESPONSE_CODE, &answer.status);
  curl_easy_getinfo(easy.get(), CURLINFO_LOCAL_IP, &local);
  answer.local_host = local != nullptr ? local : "";
  return answer;
}

}  // namespace farheap::fabric::etcd
