// The calls in which the client streams. Each holds a thread while it runs, so
// one that stalls for `timeout`, or only trickles, is cancelled.

#ifndef JAGFEED_SERVER_PUSH_H_
#define JAGFEED_SERVER_PUSH_H_

#include <chrono>

#include "absl/status/statusor.h"
#include "jagfeed/server/call.h"
#include "jagfeed/server/catalog.h"
#include "jagfeed/server/metrics.h"
#include "jagfeed/server/resolver.h"
#include "jagfeed/v1/service.pb.h"

namespace jagfeed::server {

// Reads the rest of a Push call that began with `first`, and commits its rows.
absl::StatusOr<v1::PushResponse> ReceivePush(const v1::PushRequest& first,
                                             Call& call, const Catalog& catalog,
                                             Metrics& metrics,
                                             std::chrono::milliseconds timeout);

// Reads the rest of a PutPositions call, and keeps the list.
absl::StatusOr<v1::PutPositionsResponse> ReceivePositions(
    v1::PutPositionsRequest request, Call& call, const Resolver& resolver,
    std::chrono::milliseconds timeout);

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_PUSH_H_
