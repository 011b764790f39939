#pragma once

#include <span>

#include "client/store.h"
#include "common/text/json.h"

namespace farheap {

// The key `servers` of a job, a mount or a swap device.
inline Json ServersJson(std::span<const ServerReport> servers) {
  Json all = Json::Array();
  for (const ServerReport& server : servers) {
    all.Push(Json::Object()
                 .Set("url", server.url)
                 .Set("state", server.state)
                 .Set("granted_bytes", server.granted_bytes)
                 .Set("stored_bytes", server.stored_bytes));
  }
  return all;
}

}  // namespace farheap
