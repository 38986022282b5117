#include "jagfeed/server/shard_reader.h"

#include <algorithm>
#include <utility>

#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/view/outline.h"

namespace jagfeed::server {

absl::Status OpenShard::Check(RowIds rows) const {
  for (const int64_t id : rows) {
    if (id < first_row_id || id >= end_row_id)
      return OutOfRange("row ", id, " is not in this shard");
  }
  for (int field = 0; field < std::ssize(view->schema()); ++field) {
    if (const FieldSource& source = view->source(field); source.needs_check())
      JAGFEED_RETURN_IF_ERROR(source.Check(rows));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const OpenShard>> ShardReader::Open(
    const ShardSpec& shard, const std::string& hold) const {
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = held_.find(hold); found != held_.end())
      return found->second;
  }
  const auto changes_fields = [](const Operation& operation) {
    return TraitsOf(operation).changes_fields;
  };
  if (shard.operations.size() > 2 * kMaxOperations ||
      !std::ranges::all_of(shard.operations, changes_fields))
    return InvalidArgument("a shard takes up to ", 2 * kMaxOperations,
                           " operations, on fields only");

  JAGFEED_ASSIGN_OR_RETURN(Resolved part,
                           resolver_.Resolve(shard.part, shard.epoch));
  const int64_t rows = part.view->rows();
  JAGFEED_ASSIGN_OR_RETURN(ResolvedView renumbered,
                           Renumbered(part.view, shard.first_row_id));
  part.view = std::make_shared<ResolvedView>(std::move(renumbered));
  part.identity.digest = Chain(part.identity.digest, shard.first_row_id);
  JAGFEED_ASSIGN_OR_RETURN(
      part, resolver_.Apply(part, {{}, {}, shard.operations}, shard.epoch));
  return std::make_shared<OpenShard>(
      OpenShard{part.view, shard.first_row_id, shard.first_row_id + rows});
}

absl::StatusOr<std::shared_ptr<const void>> ShardReader::Hold(
    const ShardSpec& shard, const std::string& hold) {
  JAGFEED_ASSIGN_OR_RETURN(const auto opened, Open(shard, hold));
  const std::lock_guard lock(mutex_);
  const auto place = held_.emplace(hold, opened);
  return std::shared_ptr<const void>(
      opened.get(), [this, place](const void* /*shard*/) {
        std::unique_lock lock(mutex_);
        const auto released = held_.extract(place);
        lock.unlock();
      });
}

}  // namespace jagfeed::server
