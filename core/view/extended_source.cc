#include <algorithm>
#include <utility>

#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/view/sources.h"

namespace jagfeed {
namespace {

// Passes bytes on, and inserts elements at given places among them.
class InsertingSink final : public ValueSink {
 public:
  struct Insertion {
    int64_t after;  // This many of the bytes that are passed on.
    Bytes element;
    int64_t repeats;
  };

  // The insertions are in order.
  InsertingSink(std::span<const Insertion> insertions, ValueSink& next)
      : insertions_(insertions), next_(next) {}

  void Write(Bytes run) override { Pass(run, &ValueSink::Write); }
  void WriteStored(Bytes run) override { Pass(run, &ValueSink::WriteStored); }

  // A walk lies within one row, so nothing is inserted into it.
  bool RefersTo(Memory memory) const override { return next_.RefersTo(memory); }
  void Refer(const Walk& walk) override {
    InsertWhatIsDue();
    next_.Refer(walk);
    passed_ += walk.bytes();
  }

  // Call this last too.
  void InsertWhatIsDue() {
    for (; !insertions_.empty() && insertions_.front().after == passed_;
         insertions_ = insertions_.subspan(1)) {
      const Insertion& due = insertions_.front();
      for (int64_t i = 0; i < due.repeats; ++i) next_.Write(due.element);
    }
  }

 private:
  void Pass(Bytes run, void (ValueSink::*write)(Bytes)) {
    while (!run.empty()) {
      InsertWhatIsDue();
      int64_t size = std::ssize(run);
      if (!insertions_.empty()) {
        size = std::min(size, insertions_.front().after - passed_);
      }
      (next_.*write)(run.first(size));
      passed_ += size;
      run = run.subspan(size);
    }
  }

  std::span<const Insertion> insertions_;
  ValueSink& next_;
  int64_t passed_ = 0;
};

class ExtendedSource final : public FieldSource {
 public:
  // `added` is the elements of the prefix and then of the suffix.
  ExtendedSource(const SourcePtr& input, Shape shape,
                 std::vector<std::byte> added, int64_t prefix_length)
      // With several axes, a few more steps on the first can be a lot of bytes.
      : FieldSource(input->dtype(), std::move(shape), {input},
                    /*needs_check=*/input->shape().rank() > 1),
        added_(std::move(added)),
        element_bytes_(SizeOf(dtype())),
        prefix_length_(prefix_length) {}

  absl::Status Check(RowIds rows) const override {
    JAGFEED_RETURN_IF_ERROR(FieldSource::Check(rows));
    const std::vector<int64_t> sizes = Sizes(rows);
    const size_t rank = shape().rank();
    for (size_t row = 0; row < rows.size(); ++row) {
      const auto row_shape = Shape(std::span(&sizes[row * rank], rank));
      JAGFEED_RETURN_IF_ERROR(
          Within(CheckRowSize(dtype(), row_shape), "row ", rows[row]));
    }
    return absl::OkStatus();
  }

  void Measure(RowIds rows, std::span<int64_t> extents) const override {
    input().Measure(rows, extents);
    if (shape()[0] != kVaries) return;
    const size_t axes = shape().varying_axes();
    const int64_t added = std::ssize(added_) / element_bytes_;
    for (size_t at = 0; at < extents.size(); at += axes) extents[at] += added;
  }

  // A prefix joins the first document, and a suffix the last.
  Cuts FindCuts(RowIds rows) const override {
    const Cuts inner = input().FindCuts(rows);
    Cuts cuts;
    for (int64_t row = 0; row < inner.rows(); ++row, cuts.EndRow()) {
      for (const int64_t place : inner.Of(row))
        cuts.Add(prefix_length_ + place);
    }
    return cuts;
  }

  absl::Status ReadWindows(RowIds rows, Windows windows,
                           ValueSink& sink) const override {
    const std::vector<int64_t> sizes = input().Sizes(rows);
    const size_t rank = shape().rank();
    std::vector<AxisRange> inner(windows.begin(), windows.end());
    std::vector<InsertingSink::Insertion> insertions;
    insertions.reserve(rows.size());
    int64_t passed = 0;
    for (size_t at = 0; at < inner.size(); at += rank) {
      const int64_t length = sizes[at];
      const int64_t repeats = ElementsIn(windows.subspan(at + 1, rank - 1));
      // Counted from the input's first step, so the prefix is negative.
      auto [place, step, left] = windows[at];
      place -= prefix_length_;
      inner[at] = {};
      while (left > 0) {
        int64_t taken = 1;
        if (place < 0 || place >= length) {
          const int64_t index =
              prefix_length_ + (place < 0 ? place : place - length);
          insertions.push_back(
              {passed,
               Bytes(added_).subspan(index * element_bytes_, element_bytes_),
               repeats});
        } else {
          inner[at] = AxisRange{place, step, left}.While(length);
          taken = inner[at].count;
          passed += taken * repeats * element_bytes_;
        }
        place += taken * step;
        left -= taken;
      }
    }
    InsertingSink inserting(insertions, sink);
    JAGFEED_RETURN_IF_ERROR(input().ReadWindows(rows, inner, inserting));
    inserting.InsertWhatIsDue();
    return absl::OkStatus();
  }

 private:
  const std::vector<std::byte> added_;
  const int64_t element_bytes_;
  const int64_t prefix_length_;
};

}  // namespace

absl::StatusOr<SourcePtr> Extended(const SourcePtr& input,
                                   std::span<const Scalar> prefix,
                                   std::span<const Scalar> suffix) {
  Shape shape = input->shape();
  if (shape.rank() == 0) {
    return InvalidArgument("a scalar has no axis to prepend or append to");
  }
  const int64_t count = std::ssize(prefix) + std::ssize(suffix);
  if (count > kMaxAffixValues) {
    return InvalidArgument("up to ", kMaxAffixValues,
                           " values may be added at once, not ", count);
  }
  const int64_t element_bytes = SizeOf(input->dtype());
  std::vector<std::byte> added(count * element_bytes);
  std::byte* out = added.data();
  for (const std::span<const Scalar> values : {prefix, suffix}) {
    for (const Scalar value : values) {
      JAGFEED_RETURN_IF_ERROR(StoreScalar(value, input->dtype(), out));
      out += element_bytes;
    }
  }
  if (shape[0] != kVaries) shape[0] += count;
  JAGFEED_RETURN_IF_ERROR(CheckFieldShape(input->dtype(), shape));
  return std::make_shared<ExtendedSource>(input, std::move(shape),
                                          std::move(added), prefix.size());
}

}  // namespace jagfeed
