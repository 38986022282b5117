#include "jagfeed/core/view/combine.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/view/lengths.h"
#include "jagfeed/core/view/permutation.h"

namespace jagfeed {
namespace {

// 0, and then where each part ends.
std::vector<int64_t> StartsOf(const ViewParts& parts) {
  std::vector<int64_t> starts = {0};
  for (const auto& part : parts) {
    starts.push_back(SaturatingAdd(starts.back(), part->rows()));
  }
  return starts;
}

class ConcatenatedSource final : public FieldSource {
 public:
  // Only one source is read for any row, so only the largest counts as an
  // input.
  ConcatenatedSource(const ViewParts& parts, std::vector<SourcePtr> sources)
      : FieldSource(sources[0]->dtype(), sources[0]->shape(),
                    {std::ranges::max(sources, {}, &FieldSource::tree_size)}),
        parts_(parts),
        starts_(StartsOf(parts)),
        sources_(std::move(sources)) {}

  // The rows were checked with their own views.
  absl::Status Check(RowIds /*rows*/) const override { return {}; }

  void Measure(RowIds rows, std::span<int64_t> extents) const override {
    const size_t axes = shape().varying_axes();
    ForEachRun(rows, [&](const FieldSource& source, size_t first, RowIds ids) {
      source.Measure(ids, extents.subspan(first * axes, ids.size() * axes));
    });
  }

  bool is_random() const override {
    return std::ranges::any_of(sources_, &FieldSource::is_random);
  }
  bool has_cuts() const override {
    return std::ranges::any_of(sources_, &FieldSource::has_cuts);
  }

  Cuts FindCuts(RowIds rows) const override {
    Cuts cuts;
    ForEachRun(rows, [&](const FieldSource& source, size_t, RowIds ids) {
      const Cuts found = source.FindCuts(ids);
      for (int64_t row = 0; row < std::ssize(ids); ++row, cuts.EndRow()) {
        for (const int64_t place : found.Of(row)) cuts.Add(place);
      }
    });
    return cuts;
  }

  absl::Status Read(RowIds rows, ValueSink& sink) const override {
    absl::Status status;
    ForEachRun(rows, [&](const FieldSource& source, size_t, RowIds ids) {
      if (status.ok()) status = source.Read(ids, sink);
    });
    return status;
  }

  absl::Status ReadWindows(RowIds rows, Windows windows,
                           ValueSink& sink) const override {
    const size_t rank = shape().rank();
    absl::Status status;
    ForEachRun(rows, [&](const FieldSource& source, size_t first, RowIds ids) {
      if (!status.ok()) return;
      status = source.ReadWindows(
          ids, windows.subspan(first * rank, ids.size() * rank), sink);
    });
    return status;
  }

 private:
  // Calls visit(source, index of the first, the source's own ids) for each run
  // of rows that are in one part.
  void ForEachRun(RowIds rows, auto visit) const {
    std::vector<int64_t> ids;
    for (size_t first = 0; first < rows.size(); first += ids.size()) {
      const int64_t part = LastNotAbove(starts_, rows[first]);
      ids.clear();
      for (const int64_t row : rows.subspan(first)) {
        if (row < starts_[part] || row >= starts_[part + 1]) break;
        ids.push_back(row - starts_[part]);
      }
      parts_[part]->FindRows(ids);
      visit(*sources_[part], first, ids);
    }
  }

  const ViewParts parts_;
  const std::vector<int64_t> starts_;
  const std::vector<SourcePtr> sources_;
};

absl::StatusOr<Pipeline> ConcatenateField(const ViewParts& parts,
                                          const Field& field) {
  std::vector<SourcePtr> sources;
  for (const auto& part : parts) {
    const absl::StatusOr<int> index = FindField(part->schema(), field.name);
    if (!index.ok() || part->schema()[*index] != field ||
        part->schema().size() != parts[0]->schema().size()) {
      return InvalidArgument(
          "part ", sources.size(),
          " does not have just the fields of part 0, such as ",
          Quoted(field.name), " of ", NameOf(field.dtype),
          field.shape.ToString());
    }
    sources.push_back(part->pipeline(*index).source());
  }
  return Pipeline(
      std::make_shared<ConcatenatedSource>(parts, std::move(sources)));
}

absl::StatusOr<double> MeanLength(const ResolvedView& view,
                                  const MixOptions& options) {
  JAGFEED_ASSIGN_OR_RETURN(const Lengths lengths,
                           Lengths::Create(view, options.length_fields));
  double tokens = 0;
  JAGFEED_RETURN_IF_ERROR(view.ForEachBlock([&](RowIds rows) {
    tokens += static_cast<double>(lengths.Sum(rows));
    return absl::OkStatus();
  }));
  if (tokens == 0) return InvalidArgument("it has no tokens");
  return tokens / static_cast<double>(view.rows());
}

// How many of `rows` rows each part gives.
absl::StatusOr<std::vector<int64_t>> Apportion(const ViewParts& parts,
                                               const MixOptions& options,
                                               int64_t rows) {
  if (options.weights.size() != parts.size()) {
    return InvalidArgument(options.weights.size(), " weights for ",
                           parts.size(), " parts");
  }
  std::vector<double> sums = {0};
  for (size_t part = 0; part < parts.size(); ++part) {
    double weight = options.weights[part];
    if (!std::isfinite(weight) || weight < 0) {
      return InvalidArgument("weight ", weight, " is not a finite amount");
    }
    if (weight > 0 && parts[part]->rows() == 0) {
      return InvalidArgument("part ", part, " has a weight, and no rows");
    }
    if (weight > 0 && options.by_tokens) {
      const absl::StatusOr<double> mean = MeanLength(*parts[part], options);
      JAGFEED_RETURN_IF_ERROR(Within(mean.status(), "part ", part));
      weight /= *mean;
    }
    sums.push_back(sums.back() + weight);
  }
  if (!std::isnormal(sums.back())) {
    return InvalidArgument("the weights add up to ", sums.back());
  }
  const auto bound = [&](size_t part) {
    return std::llround(sums[part] / sums.back() * static_cast<double>(rows));
  };
  std::vector<int64_t> counts;
  for (size_t part = 0; part < parts.size(); ++part) {
    counts.push_back(bound(part + 1) - bound(part));
    if (counts.back() == 0 && options.weights[part] > 0) {
      return InvalidArgument("a mix of ", rows, " rows leaves none for part ",
                             part, "; ask for more rows");
    }
  }
  return counts;
}

// What one part gives to one epoch of a mix.
struct Draw {
  int64_t count;
  int64_t first_id;
  int64_t part_rows;
  int64_t cycle_start;
  Permutation cycle;
};

int64_t FindDrawnRow(std::span<const Draw> draws, int64_t rows,
                     int64_t position) {
  // Each part in turn takes evenly spaced places among those that are left.
  for (const Draw& draw : draws) {
    const auto taken_before = [&](int64_t end) {
      return static_cast<int64_t>(__int128_t{end} * draw.count / rows);
    };
    const int64_t taken = taken_before(position);
    if (taken_before(position + 1) > taken) {
      int64_t row = (draw.cycle_start + taken) % draw.part_rows;
      draw.cycle.Apply({&row, 1});
      return draw.first_id + row;
    }
    position -= taken;
    rows -= draw.count;
  }
  __builtin_unreachable();  // The last part takes every place that is left.
}

}  // namespace

absl::StatusOr<ResolvedView> Concatenate(const ViewParts& parts) {
  const int64_t rows = StartsOf(parts).back();
  if (parts.empty() || rows > kMaxViewRows) {
    return InvalidArgument("there must be at least one part, and at most ",
                           kMaxViewRows, " rows");
  }
  std::vector<Pipeline> pipelines;
  for (const Field& field : parts[0]->schema()) {
    JAGFEED_ASSIGN_OR_RETURN(Pipeline pipeline, ConcatenateField(parts, field));
    pipelines.push_back(std::move(pipeline));
  }
  std::vector<Buffer> memory;
  for (const auto& part : parts) {
    memory.insert(memory.end(), part->memory().begin(), part->memory().end());
  }
  return ResolvedView(rows, parts[0]->schema(), std::move(pipelines),
                      std::move(memory));
}

absl::StatusOr<ResolvedView> MixParts(const ViewParts& parts,
                                      const MixOptions& options,
                                      int64_t epoch) {
  JAGFEED_ASSIGN_OR_RETURN(ResolvedView view, Concatenate(parts));
  const int64_t rows = options.rows.value_or(view.rows());
  if (rows < 1 || rows > kMaxViewRows || epoch < 0) {
    return InvalidArgument("a mix cannot have ", rows, " rows in epoch ",
                           epoch);
  }
  JAGFEED_ASSIGN_OR_RETURN(const std::vector<int64_t> counts,
                           Apportion(parts, options, rows));
  const std::vector<int64_t> starts = StartsOf(parts);
  const auto draws = std::make_shared<std::vector<Draw>>();
  for (size_t part = 0; part < parts.size(); ++part) {
    if (counts[part] == 0) continue;
    const int64_t size = parts[part]->rows();
    draws->push_back(
        {counts[part], starts[part], size,
         static_cast<int64_t>(__int128_t{epoch} * counts[part] % size),
         Permutation(size, Mix(Mix(options.seed, 3), part))});
  }
  view.Reorder(rows, [draws, rows](std::span<int64_t> positions) {
    for (int64_t& at : positions) at = FindDrawnRow(*draws, rows, at);
  });
  return view;
}

}  // namespace jagfeed
