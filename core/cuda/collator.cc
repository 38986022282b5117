#include "jagfeed/core/cuda/collator.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>

#include "jagfeed/core/base/status.h"
#include "jagfeed/core/cuda/gather.h"

namespace jagfeed::cuda {

// Those of one field of one batch.
class Collator::Marks final : public GpuMarks {
 public:
  Marks(std::shared_ptr<Collator> collator, int field)
      : collator_(std::move(collator)), field_(field) {}

  // Where to put a mark that the batch's own launch makes, before it is shared.
  std::optional<Tensor>& early(int mark) { return early_[mark]; }

  absl::StatusOr<Tensor> Make(const BatchField& field, Mark mark) override {
    const int number = static_cast<int>(mark);
    std::unique_lock lock(mutex_);
    std::optional<Tensor> early = std::exchange(early_[number], std::nullopt);
    lock.unlock();
    if (early) return *std::move(early);
    Gather gather(collator_->gpu_, /*expected_bytes=*/0);
    JAGFEED_RETURN_IF_ERROR(gather.AddMark(field, mark));
    JAGFEED_ASSIGN_OR_RETURN(std::vector<Tensor> made, gather.Launch());
    collator_->wanted_[field_] |= 1 << number;
    return std::move(made[0]);
  }

 private:
  const std::shared_ptr<Collator> collator_;
  const int field_;
  std::mutex mutex_;  // Guards early_.
  std::array<std::optional<Tensor>, kMarks> early_;
};

absl::StatusOr<Batch> Collator::Collate(const BatchLayout& layout, Step step,
                                        RowSource& source) {
  Gather gather(gpu_, most_staged_);
  std::vector<Tensor*> destinations;  // Of the outputs.
  const auto fill = [&](int index, RowIds row_ids,
                        std::span<const int64_t> extents, BatchField& field) {
    JAGFEED_RETURN_IF_ERROR(gather.AddValues(
        field, extents, source.conversion(index),
        [&](ValueSink& sink) { return source.Read(index, row_ids, sink); }));
    destinations.push_back(&field.values);

    const auto marks = std::make_shared<Marks>(shared_from_this(), index);
    for (int mark = 0; mark < kMarks; ++mark) {
      if ((wanted_[index] >> mark & 1) == 0) continue;
      JAGFEED_RETURN_IF_ERROR(gather.AddMark(field, static_cast<Mark>(mark)));
      destinations.push_back(&marks->early(mark).emplace());
    }
    field.gpu_marks = marks;
    return absl::OkStatus();
  };
  JAGFEED_ASSIGN_OR_RETURN(Batch batch,
                           Arrange(layout, std::move(step), source, fill));
  JAGFEED_ASSIGN_OR_RETURN(std::vector<Tensor> outputs, gather.Launch());
  for (size_t i = 0; i < outputs.size(); ++i)
    *destinations[i] = std::move(outputs[i]);
  most_staged_ = std::max(most_staged_.load(), gather.staged_bytes());
  return batch;
}

}  // namespace jagfeed::cuda
