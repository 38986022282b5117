#include "jagfeed/client/writer.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed {
namespace {

// As from a Python signal handler.
absl::Status Reentered() {
  return FailedPrecondition("the writer is in the middle of a push or a flush");
}

}  // namespace

Writer::Writer(Dataset dataset)
    : dataset_(std::move(dataset)),
      builders_(dataset_.schema().begin(), dataset_.schema().end()),
      sizes_(builders_.size()) {}

absl::Status Writer::Push(const Row& row) {
  for (const auto& [name, tensor] : row) {
    JAGFEED_RETURN_IF_ERROR(InDataset(
        FindArgumentField(dataset_.schema(), name).status(), dataset_.name()));
  }
  if (full()) JAGFEED_RETURN_IF_ERROR(Flush());
  return Add([&](RaggedBuilder& builder) {
    const auto found = row.find(builder.field().name);
    if (found == row.end())
      return InvalidArgument("it is missing from the row");
    JAGFEED_ASSIGN_OR_RETURN(const Tensor tensor, found->second.ToHost());
    const int64_t elements = tensor.shape.ElementCount().value_or(-1);
    if (SaturatingMultiply(elements, SizeOf(tensor.dtype)) !=
        tensor.buffer.size()) {
      return InvalidArgument("its values do not match its shape");
    }
    JAGFEED_RETURN_IF_ERROR(builder.Add(tensor.dtype, tensor.buffer.span()));
    return builder.EndRow(tensor.shape);
  });
}

absl::Status Writer::Add(absl::FunctionRef<absl::Status(RaggedBuilder&)> add) {
  if (std::exchange(busy_, true)) return Reentered();
  const absl::Cleanup done = [this] { busy_ = false; };
  // The last row may have failed half way.
  for (size_t i = 0; i < builders_.size(); ++i) builders_[i].Rewind(sizes_[i]);
  for (RaggedBuilder& builder : builders_) {
    JAGFEED_RETURN_IF_ERROR(InDataset(
        InField(add(builder), builder.field().name), dataset_.name()));
  }
  std::ranges::transform(builders_, sizes_.begin(), &RaggedBuilder::size);
  bytes_ = 0;
  for (const auto [rows, bytes] : sizes_)
    bytes_ += bytes + rows * int64_t{sizeof(int64_t)};
  return absl::OkStatus();
}

absl::Status Writer::Flush() {
  if (std::exchange(busy_, true)) return Reentered();
  const absl::Cleanup done = [this] { busy_ = false; };
  while (!unsent_.empty() || bytes_ > 0) {
    if (unsent_.empty()) {
      for (size_t i = 0; i < builders_.size(); ++i) {
        const Field& field = dataset_.schema()[i];
        builders_[i].Rewind(std::exchange(sizes_[i], {}));
        unsent_[field.name] =
            std::exchange(builders_[i], RaggedBuilder(field)).Finish();
      }
      bytes_ = 0;
      push_id_ = RandomId();
    }
    JAGFEED_RETURN_IF_ERROR(dataset_.Extend(unsent_, push_id_).status());
    unsent_.clear();
  }
  return absl::OkStatus();
}

}  // namespace jagfeed
