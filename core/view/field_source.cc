#include "jagfeed/core/view/field_source.h"

#include <algorithm>
#include <utility>

#include "jagfeed/core/base/status.h"

namespace jagfeed {

FieldSource::FieldSource(DType dtype, Shape shape,
                         std::vector<SourcePtr> inputs, bool needs_check)
    : dtype_(dtype),
      shape_(std::move(shape)),
      inputs_(std::move(inputs)),
      needs_check_(needs_check) {
  for (const SourcePtr& input : inputs_) {
    needs_check_ |= input->needs_check();
    tree_size_ += input->tree_size();
  }
}

absl::Status FieldSource::Check(RowIds rows) const {
  for (const SourcePtr& input : inputs_) {
    if (input->needs_check()) JAGFEED_RETURN_IF_ERROR(input->Check(rows));
  }
  return absl::OkStatus();
}

bool FieldSource::is_random() const {
  return std::ranges::any_of(inputs_, &FieldSource::is_random);
}

void FieldSource::FindOrigins(std::vector<Origin>& origins) const {
  for (const SourcePtr& input : inputs_) input->FindOrigins(origins);
}

int64_t FieldSource::PageIn(RowIds rows) const {
  int64_t bytes = 0;
  for (const SourcePtr& input : inputs_) bytes += input->PageIn(rows);
  return bytes;
}

std::vector<int64_t> FieldSource::Extents(RowIds rows) const {
  std::vector<int64_t> extents(rows.size() * shape_.varying_axes());
  if (!extents.empty()) Measure(rows, extents);
  return extents;
}

std::vector<int64_t> FieldSource::Sizes(RowIds rows) const {
  std::vector<int64_t> extents = Extents(rows);
  if (shape_.varying_axes() == shape_.rank()) return extents;
  std::vector<int64_t> sizes(rows.size() * shape_.rank());
  shape_.Expand(extents, sizes);
  return sizes;
}

std::vector<int64_t> FieldSource::Lengths(RowIds rows) const {
  if (const int64_t fixed = shape_.rank() == 0 ? 1 : shape_[0];
      fixed != kVaries) {
    return std::vector(rows.size(), fixed);
  }
  std::vector<int64_t> lengths = Extents(rows);
  if (const size_t axes = shape_.varying_axes(); axes > 1) {
    for (size_t i = 0; i < rows.size(); ++i) lengths[i] = lengths[i * axes];
    lengths.resize(rows.size());
  }
  return lengths;
}

absl::Status FieldSource::Read(RowIds rows, ValueSink& sink) const {
  std::vector<AxisRange> windows;
  while (!rows.empty()) {
    const RowIds block = rows.first(std::min(kBlockRows, std::ssize(rows)));
    const std::vector<int64_t> sizes = Sizes(block);
    windows.resize(sizes.size());
    for (size_t i = 0; i < sizes.size(); ++i) windows[i].count = sizes[i];
    JAGFEED_RETURN_IF_ERROR(ReadWindows(block, windows, sink));
    rows = rows.subspan(block.size());
  }
  return absl::OkStatus();
}

}  // namespace jagfeed
