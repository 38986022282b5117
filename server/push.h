// The calls in which the client streams. One that stalls for `timeout`, or only
// trickles, is cancelled.

#ifndef JAGFEED_SERVER_PUSH_H_
#define JAGFEED_SERVER_PUSH_H_

#include <chrono>
#include <string>

#include "absl/status/statusor.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/sync_stream.h"
#include "jagfeed/server/catalog.h"
#include "jagfeed/server/metrics.h"
#include "jagfeed/server/resolver.h"
#include "jagfeed/v1/service.pb.h"

namespace jagfeed::server {

// Serves one Push call, on its thread.
absl::StatusOr<v1::PushResponse> ReceivePush(
    grpc::ServerContext& context, grpc::ServerReader<v1::PushRequest>& reader,
    const Catalog& catalog, Metrics& metrics,
    std::chrono::milliseconds timeout);

// Serves one PutPositions call, and returns the digest.
absl::StatusOr<std::string> ReceivePositions(
    grpc::ServerContext& context,
    grpc::ServerReader<v1::PutPositionsRequest>& reader,
    const Resolver& resolver, std::chrono::milliseconds timeout);

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_PUSH_H_
