#ifndef JAGFEED_SERVER_SHARD_READER_H_
#define JAGFEED_SERVER_SHARD_READER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/server/resolver.h"

namespace jagfeed::server {

// One part of a view that spans servers, as a client describes it.
struct ShardSpec {
  ViewSpec part;
  int64_t first_row_id =
      0;  // The id that the part's first row has in the whole.
  std::vector<Operation> operations;  // Those on the whole that change fields.
  int64_t epoch = 0;
};

// That part, ready to be read by the ids that its rows have in the whole.
struct OpenShard {
  // Returns an error unless the rows are in this part, and can be read.
  absl::Status Check(RowIds rows) const;

  std::shared_ptr<const ResolvedView> view;
  int64_t first_row_id = 0;
  int64_t end_row_id = 0;
};

// Opens this server's parts of views that span servers. Thread-safe.
//
// A client reads an epoch from a shard in many short calls. So that the epoch
// can finish after the dataset is replaced, the client also keeps one call
// open, whose reply holds the part under an id.
class ShardReader {
 public:
  // `resolver` must outlive this.
  explicit ShardReader(const Resolver& resolver) : resolver_(resolver) {}

  // Returns the part that is held under the id or, if there is none, resolves
  // it.
  absl::StatusOr<std::shared_ptr<const OpenShard>> Open(
      const ShardSpec& shard, const std::string& hold) const;
  // Holds the part under the id for as long as the result lives, which must not
  // be longer than this does.
  absl::StatusOr<std::shared_ptr<const void>> Hold(const ShardSpec& shard,
                                                   const std::string& hold);

 private:
  const Resolver& resolver_;
  mutable std::mutex mutex_;  // Guards held_.
  std::multimap<std::string, std::shared_ptr<const OpenShard>> held_;
};

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_SHARD_READER_H_
