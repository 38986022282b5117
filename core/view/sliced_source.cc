// Sources that take a window of each row.

#include <algorithm>
#include <utility>

#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/view/sources.h"

namespace jagfeed {
namespace {

// The input's cuts within range_of(row id, its length).
Cuts CutsWithin(const FieldSource& input, RowIds rows, auto range_of) {
  const Cuts inner = input.FindCuts(rows);
  const std::vector<int64_t> lengths = input.Lengths(rows);
  Cuts cuts;
  for (int64_t row = 0; row < inner.rows(); ++row, cuts.EndRow()) {
    cuts.AddWithin(inner.Of(row), range_of(rows[row], lengths[row]));
  }
  return cuts;
}

class SlicedSource final : public FieldSource {
 public:
  SlicedSource(const SourcePtr& input, Slicing slicing, bool needs_check)
      : FieldSource(input->dtype(), slicing.shape, {input}, needs_check),
        slicing_(std::move(slicing)),
        input_rank_(input->shape().rank()) {}

  absl::Status Check(RowIds rows) const override {
    JAGFEED_RETURN_IF_ERROR(FieldSource::Check(rows));
    const std::vector<int64_t> sizes = input().Sizes(rows);
    for (size_t row = 0; row < rows.size(); ++row) {
      for (size_t axis = 0; axis < input_rank_; ++axis) {
        const Index& index = slicing_.indices[axis];
        if (const int64_t size = sizes[row * input_rank_ + axis];
            !index.Fits(size)) {
          return Within(index.Check(size), "row ", rows[row]);
        }
      }
    }
    return absl::OkStatus();
  }

  void Measure(RowIds rows, std::span<int64_t> extents) const override {
    const std::vector<int64_t> sizes = input().Sizes(rows);
    const size_t axes = shape().varying_axes();
    for (int axis = 0, nth = 0; axis < shape().rank(); ++axis) {
      if (shape()[axis] != kVaries) continue;
      const int origin = slicing_.origins[axis];
      const Index index = slicing_.indices[origin];
      for (size_t row = 0; row < rows.size(); ++row) {
        extents[row * axes + nth] =
            index.Resolve(sizes[row * input_rank_ + origin]).count;
      }
      ++nth;
    }
  }

  bool has_cuts() const override {
    return input().has_cuts() && shape().rank() > 0 && slicing_.origins[0] == 0;
  }

  Cuts FindCuts(RowIds rows) const override {
    if (!has_cuts()) return {};
    return CutsWithin(input(), rows, [this](int64_t, int64_t length) {
      return slicing_.indices[0].Resolve(length);
    });
  }

  absl::Status ReadWindows(RowIds rows, Windows windows,
                           ValueSink& sink) const override {
    const std::vector<int64_t> sizes = input().Sizes(rows);
    std::vector<AxisRange> inner(sizes.size());
    for (size_t axis = 0; axis < input_rank_; ++axis) {
      const Index index = slicing_.indices[axis];
      for (size_t at = axis; at < sizes.size(); at += input_rank_) {
        inner[at] = index.Resolve(sizes[at]);
      }
    }
    const size_t rank = shape().rank();
    for (size_t axis = 0; axis < rank; ++axis) {
      const int origin = slicing_.origins[axis];
      if (origin == Slicing::kNew) continue;
      for (size_t row = 0; row < rows.size(); ++row) {
        AxisRange& range = inner[row * input_rank_ + origin];
        range = range.Pick(windows[row * rank + axis]);
      }
    }
    // A window may be empty on a new axis, of which the input knows nothing. So
    // empty rows are left out, and the runs between them read.
    for (size_t first = 0, end = 0; first < rows.size(); first = ++end) {
      while (end < rows.size() && !SkipsNewAxis(windows, end)) ++end;
      JAGFEED_RETURN_IF_ERROR(input().ReadWindows(
          rows.subspan(first, end - first),
          Windows(inner).subspan(first * input_rank_,
                                 (end - first) * input_rank_),
          sink));
    }
    return absl::OkStatus();
  }

 private:
  bool SkipsNewAxis(Windows windows, size_t row) const {
    const size_t rank = slicing_.origins.size();
    for (size_t axis = 0; axis < rank; ++axis) {
      if (slicing_.origins[axis] == Slicing::kNew &&
          windows[row * rank + axis].count == 0) {
        return true;
      }
    }
    return false;
  }

  const Slicing slicing_;
  const size_t input_rank_;
};

// A crop is the slice [:size], moved along by a random amount.
class CroppedSource final : public FieldSource {
 public:
  CroppedSource(const SourcePtr& input, SourcePtr unmoved,
                std::span<const int64_t> sizes, uint64_t key)
      : FieldSource(input->dtype(), unmoved->shape(), {input}),
        unmoved_(std::move(unmoved)),
        sizes_(sizes.begin(), sizes.end()),
        key_(key) {}

  bool is_random() const override { return true; }

  void Measure(RowIds rows, std::span<int64_t> extents) const override {
    unmoved_->Measure(rows, extents);
  }

  Cuts FindCuts(RowIds rows) const override {
    return CutsWithin(input(), rows, [this](int64_t row, int64_t length) {
      return AxisRange{Offset(row, 0, length), 1, std::min(length, sizes_[0])};
    });
  }

  absl::Status ReadWindows(RowIds rows, Windows windows,
                           ValueSink& sink) const override {
    const std::vector<int64_t> sizes = input().Sizes(rows);
    std::vector<AxisRange> inner(windows.begin(), windows.end());
    for (size_t row = 0; row < rows.size(); ++row) {
      for (size_t axis = 0; axis < sizes_.size(); ++axis) {
        const size_t at = row * shape().rank() + axis;
        inner[at].start += Offset(rows[row], axis, sizes[at]);
      }
    }
    return input().ReadWindows(rows, inner, sink);
  }

 private:
  int64_t Offset(int64_t row, size_t axis, int64_t size) const {
    const int64_t slack = size - sizes_[axis];
    return slack > 0 ? Mix(Mix(key_, row), axis) % (slack + 1) : 0;
  }

  const SourcePtr unmoved_;
  const std::vector<int64_t> sizes_;
  const uint64_t key_;
};

}  // namespace

absl::StatusOr<SourcePtr> Sliced(SourcePtr input, const Subscript& subscript) {
  const Shape& shape = input->shape();
  JAGFEED_ASSIGN_OR_RETURN(Slicing slicing, Slicing::Resolve(subscript, shape));
  JAGFEED_RETURN_IF_ERROR(CheckFieldShape(input->dtype(), slicing.shape));
  if (slicing.shape.rank() == shape.rank() &&
      std::ranges::all_of(slicing.indices, &Index::TakesAll)) {
    return input;
  }
  bool needs_check = false;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    needs_check |= shape[axis] == kVaries && !slicing.indices[axis].Fits(0);
  }
  return std::make_shared<SlicedSource>(input, std::move(slicing), needs_check);
}

absl::StatusOr<SourcePtr> Cropped(SourcePtr input,
                                  std::span<const int64_t> sizes,
                                  uint64_t key) {
  if (sizes.empty()) return input;
  Subscript corner;
  for (const int64_t size : sizes) {
    if (size < 0) return InvalidArgument("a crop's size is negative: ", size);
    corner.push_back(Index::Range(0, size));
  }
  JAGFEED_ASSIGN_OR_RETURN(SourcePtr unmoved, Sliced(input, corner));
  return std::make_shared<CroppedSource>(input, std::move(unmoved), sizes, key);
}

}  // namespace jagfeed
