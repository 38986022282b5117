// Sources whose rows are made from other rows of their input.

#include <utility>

#include "jagfeed/core/view/sources.h"

namespace jagfeed {
namespace {

class PiecedSource final : public FieldSource {
 public:
  PiecedSource(const SourcePtr& input, CutterPtr cutter)
      : FieldSource(input->dtype(),
                    input->shape().WithoutFirstAxis().WithFirstAxis(kVaries),
                    {input}),
        cutter_(std::move(cutter)) {}

  // The input's rows were checked with their own view.
  absl::Status Check(RowIds /*rows*/) const override { return {}; }

  void Measure(RowIds rows, std::span<int64_t> extents) const override {
    cutter_->Measure(rows, extents);
  }

  bool has_cuts() const override {
    return cutter_->joins() || input().has_cuts();
  }

  Cuts FindCuts(RowIds rows) const override {
    const Pieces pieces = cutter_->Cut(rows);
    const Cuts inner =
        input().has_cuts() ? input().FindCuts(pieces.rows) : Cuts();
    Cuts cuts;
    for (size_t row = 0, piece = 0; row < rows.size(); ++row, cuts.EndRow()) {
      for (int64_t offset = 0; piece < pieces.ends[row]; ++piece) {
        if (offset > 0) cuts.Add(offset);
        cuts.AddWithin(inner.Of(piece), pieces.ranges[piece], offset);
        offset += pieces.ranges[piece].count;
      }
    }
    return cuts;
  }

  int64_t PageIn(RowIds rows) const override {
    return input().PageIn(cutter_->Cut(rows).rows);
  }

  absl::Status ReadWindows(RowIds rows, Windows windows,
                           ValueSink& sink) const override {
    const Pieces pieces = cutter_->Cut(rows);
    const size_t rank = shape().rank();
    std::vector<int64_t> inner_rows;
    std::vector<AxisRange> inner;
    inner_rows.reserve(pieces.rows.size());
    inner.reserve(pieces.rows.size() * rank);
    for (size_t row = 0; row < rows.size(); ++row) {
      const Windows window = windows.subspan(row * rank, rank);
      size_t piece = row == 0 ? 0 : pieces.ends[row - 1];
      // `place` counts from the start of `piece`, and walks either way.
      for (auto [place, step, left] = window[0]; left > 0;) {
        while (place < 0) place += pieces.ranges[--piece].count;
        while (place >= pieces.ranges[piece].count) {
          place -= pieces.ranges[piece++].count;
        }
        const AxisRange taken =
            AxisRange{place, step, left}.While(pieces.ranges[piece].count);
        inner_rows.push_back(pieces.rows[piece]);
        inner.push_back(pieces.ranges[piece].Pick(taken));
        inner.insert(inner.end(), window.begin() + 1, window.end());
        place += taken.count * step;
        left -= taken.count;
      }
    }
    return input().ReadWindows(inner_rows, inner, sink);
  }

 private:
  const CutterPtr cutter_;
};

class RepeatedSource final : public FieldSource {
 public:
  RepeatedSource(const SourcePtr& input, CutterPtr cutter)
      : FieldSource(input->dtype(), input->shape(), {input}),
        cutter_(std::move(cutter)) {}

  absl::Status Check(RowIds /*rows*/) const override { return {}; }

  void Measure(RowIds rows, std::span<int64_t> extents) const override {
    input().Measure(cutter_->Cut(rows).rows, extents);
  }
  Cuts FindCuts(RowIds rows) const override {
    return input().FindCuts(cutter_->Cut(rows).rows);
  }
  int64_t PageIn(RowIds rows) const override {
    return input().PageIn(cutter_->Cut(rows).rows);
  }

  absl::Status ReadWindows(RowIds rows, Windows windows,
                           ValueSink& sink) const override {
    return input().ReadWindows(cutter_->Cut(rows).rows, windows, sink);
  }

 private:
  const CutterPtr cutter_;
};

}  // namespace

SourcePtr Pieced(const SourcePtr& input, CutterPtr cutter) {
  return std::make_shared<PiecedSource>(input, std::move(cutter));
}

SourcePtr Repeated(const SourcePtr& input, CutterPtr cutter) {
  return std::make_shared<RepeatedSource>(input, std::move(cutter));
}

}  // namespace jagfeed
