// The answer to each streaming call that reads.

#ifndef JAGFEED_SERVER_REPLIES_H_
#define JAGFEED_SERVER_REPLIES_H_

#include "jagfeed/server/engine.h"
#include "jagfeed/server/hand_over.h"
#include "jagfeed/server/reply.h"
#include "jagfeed/v1/service.pb.h"

namespace jagfeed::server {

// Unpadded rows, for an SDK to collate: rows_reply.cc.
OpenedReply OpenReply(Engine& engine, const v1::StreamRowsRequest& request,
                      const HandOver& hand_over);

// Finished batches: batch_replies.cc.
OpenedReply OpenReply(Engine& engine, const v1::GetRequest& request);
OpenedReply OpenReply(Engine& engine, const v1::GetBatchRequest& request);
OpenedReply OpenReply(Engine& engine, const v1::StreamBatchesRequest& request);

// One pass over a view: scan_replies.cc.
OpenedReply OpenReply(Engine& engine, const v1::ShuffleRequest& request);
OpenedReply OpenReply(Engine& engine, const v1::SliceRequest& request);
OpenedReply OpenReply(Engine& engine, const v1::ShapeRequest& request);

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_REPLIES_H_
