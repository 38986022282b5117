// The answer to each streaming call that reads.

#ifndef JAGFEED_SERVER_REPLIES_H_
#define JAGFEED_SERVER_REPLIES_H_

#include <memory>

#include "absl/status/statusor.h"
#include "jagfeed/server/hand_over.h"
#include "jagfeed/server/planner.h"
#include "jagfeed/server/reply.h"
#include "jagfeed/v1/service.pb.h"

namespace jagfeed::server {

using OpenedReply = absl::StatusOr<std::unique_ptr<Reply>>;

// Unpadded rows, for an SDK to collate: rows_reply.cc.
OpenedReply OpenReply(const Planner& planner,
                      const v1::StreamRowsRequest& request,
                      const HandOver& hand_over);

// Finished batches: batch_replies.cc.
OpenedReply OpenReply(const Planner& planner, const v1::GetRequest& request);
OpenedReply OpenReply(const Planner& planner,
                      const v1::GetBatchRequest& request);
OpenedReply OpenReply(const Planner& planner,
                      const v1::StreamBatchesRequest& request);

// One pass over a view: scan_replies.cc.
OpenedReply OpenReply(const Planner& planner,
                      const v1::ShuffleRequest& request);
OpenedReply OpenReply(const Planner& planner, const v1::SliceRequest& request);
OpenedReply OpenReply(const Planner& planner, const v1::ShapeRequest& request);

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_REPLIES_H_
