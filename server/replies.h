// The forms in which a Reading is sent.

#ifndef JAGFEED_SERVER_REPLIES_H_
#define JAGFEED_SERVER_REPLIES_H_

#include <memory>

#include "jagfeed/server/reading.h"
#include "jagfeed/server/reply.h"

namespace jagfeed::server {

// Unpadded rows, for an SDK to collate.
std::unique_ptr<Reply> ReplyWithRows(Reading reading);

// Finished batches, for a stock client.
std::unique_ptr<Reply> ReplyWithBatches(Reading reading);

// The same for batches of one row, with the axis of rows removed.
std::unique_ptr<Reply> ReplyWithOneRow(Reading reading);

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_REPLIES_H_
