#include <algorithm>
#include <utility>

#include "jagfeed/core/base/prefetch.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/base/vectorized.h"
#include "jagfeed/core/store/verifier.h"
#include "jagfeed/core/tensor/window_copier.h"
#include "jagfeed/core/view/sources.h"

namespace jagfeed {
namespace {

JAGFEED_VECTORIZED bool Consecutive(RowIds rows) {
  if (rows.empty() || rows.back() - rows.front() != std::ssize(rows) - 1) {
    return false;
  }
  int64_t gaps = 0;
  for (size_t i = 1; i < rows.size(); ++i) gaps |= rows[i] - rows[i - 1] - 1;
  return gaps == 0;
}

JAGFEED_VECTORIZED void Differences(const int64_t* __restrict counts,
                                    std::span<int64_t> out) {
  for (size_t i = 0; i < out.size(); ++i) out[i] = counts[i + 1] - counts[i];
}

class StoredSource final : public FieldSource {
 public:
  StoredSource(const Snapshot& snapshot, int field)
      : FieldSource(snapshot.manifest->schema[field].dtype,
                    snapshot.manifest->schema[field].shape),
        field_(snapshot.fields[field]),
        verifier_(snapshot.verifier),
        origin_{snapshot.store_id, field, field_.Values(0, snapshot.rows),
                snapshot.StoredBytes()},
        rows_ahead_(RowsAhead(std::ssize(origin_.values), snapshot.rows)) {}

  void FindOrigins(std::vector<Origin>& origins) const override {
    origins.push_back(origin_);
  }

  void Measure(RowIds rows, std::span<int64_t> extents) const override {
    const int axes = field_.varying_axes();
    if (axes == 1 && Consecutive(rows)) {
      return Differences(field_.Entry(rows.front()), extents);
    }
    for (int nth = 0; nth < axes; ++nth) {
      for (size_t i = 0; i < rows.size(); ++i) {
        extents[i * axes + nth] = field_.Extent(rows[i], nth);
      }
    }
  }

  void Prefetch(int64_t row) const override { PrefetchStart(Row(row)); }

  int64_t PageIn(RowIds rows) const override {
    // Checking a row reads all of its fields.
    return (verifier_ ? verifier_->PageIn(rows) : 0) + field_.PageIn(rows);
  }

  absl::Status Read(RowIds rows, ValueSink& sink) const override {
    if (verifier_) JAGFEED_RETURN_IF_ERROR(verifier_->CheckRows(rows));
    const bool refers = sink.RefersTo(Memory::kHost);
    size_t fetched = 0;
    for (size_t first = 0, end = 0; first < rows.size(); first = end) {
      // Rows that follow one another are one run.
      for (++end; end < rows.size() && rows[end] == rows[end - 1] + 1;) ++end;
      const Bytes run = field_.Values(rows[first], rows[end - 1] + 1);
      if (refers) {
        sink.Refer({run.data(), std::ssize(run)});
        continue;
      }
      fetched = std::max(fetched, end);
      for (; fetched < std::min(end + rows_ahead_, rows.size()); ++fetched) {
        Prefetch(rows[fetched]);
      }
      sink.WriteStored(run);
    }
    return absl::OkStatus();
  }

  absl::Status ReadWindows(RowIds rows, Windows windows,
                           ValueSink& sink) const override {
    if (verifier_) JAGFEED_RETURN_IF_ERROR(verifier_->CheckRows(rows));
    const int rank = shape().rank();
    const std::vector<int64_t> sizes = Sizes(rows);
    // Only for the first axis is it cheap to tell which bytes will be read.
    const int64_t step_bytes =
        rank == 0 || shape().varying_axes() > 1 || shape()[0] != kVaries
            ? 0
            : shape().CellElements() * SizeOf(dtype());
    const size_t fetched = sink.RefersTo(Memory::kHost) ? 0 : rows.size();
    WindowCopier copier(rank, SizeOf(dtype()), sink);
    for (size_t i = 0; i < rows.size(); ++i) {
      if (const size_t ahead = i + rows_ahead_; ahead < fetched) {
        PrefetchWindow(Row(rows[ahead]), windows.data() + ahead * rank,
                       step_bytes);
      }
      copier.Copy(Row(rows[i]).data(), sizes.data() + i * rank,
                  windows.data() + i * rank);
    }
    copier.Flush();
    return absl::OkStatus();
  }

 private:
  Bytes Row(int64_t row) const { return field_.Values(row, row + 1); }

  static void PrefetchWindow(Bytes row, const AxisRange* window,
                             int64_t step_bytes) {
    if (step_bytes == 0)
      return PrefetchStart(row.first(std::min<size_t>(row.size(), 1)));
    if (window->count == 0) return;
    const int64_t last = window->start + (window->count - 1) * window->step;
    const auto [low, high] = std::minmax(window->start, last);
    PrefetchStart(row.subspan(low * step_bytes, (high - low + 1) * step_bytes));
  }

  const StoredField field_;
  const std::shared_ptr<Verifier> verifier_;
  const Origin origin_;
  const size_t rows_ahead_;
};

}  // namespace

SourcePtr Stored(const Snapshot& snapshot, int field) {
  return std::make_shared<StoredSource>(snapshot, field);
}

}  // namespace jagfeed
