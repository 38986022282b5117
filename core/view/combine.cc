#include "jagfeed/core/view/combine.h"

#include <algorithm>
#include <cmath>
#include <numeric>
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
    const auto describe = [](const Field& f) {
      return absl::StrCat(NameOf(f.dtype), f.shape.ToString());
    };
    if (!index.ok() || part->schema().size() != parts[0]->schema().size()) {
      return InvalidArgument("part ", sources.size(),
                             " does not have just the fields of part 0");
    }
    if (const Field& theirs = part->schema()[*index]; theirs != field) {
      return InvalidArgument("field ", Quoted(field.name), " is ",
                             describe(field), " in part 0, and ",
                             describe(theirs), " in part ", sources.size());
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

// Each part's weight in rows.
absl::StatusOr<std::vector<double>> RowWeights(const ViewParts& parts,
                                               const MixOptions& options) {
  if (options.weights.size() != parts.size()) {
    return InvalidArgument(options.weights.size(), " weights for ",
                           parts.size(), " parts");
  }
  std::vector<double> weights;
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
    weights.push_back(weight);
  }
  if (const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
      !std::isnormal(sum)) {
    return InvalidArgument("the weights add up to ", sum);
  }
  return weights;
}

// One part's place in the endless stream of rows that a mix's epochs divide up.
struct Draw {
  static constexpr int kShareBits = 62;

  // How many of the first `places` that earlier parts leave go to this one.
  int64_t TakenOf(int64_t places) const {
    const __int128_t half = __int128_t{1} << (kShareBits - 1);
    return static_cast<int64_t>((__int128_t{places} * share + half) >>
                                kShareBits);
  }

  // Each cycle through the rows starts somewhere else, so that no place in an
  // epoch always gets the same ones.
  int64_t RowId(int64_t nth) const {
    int64_t row = (nth % rows + Mix(key, nth / rows) % rows) % rows;
    order.Apply({&row, 1});
    return first_id + row;
  }

  int64_t share;  // Of those places, in fixed point. The last part takes all.
  int64_t first_id;
  int64_t rows;
  uint64_t key;
  Permutation order;
};

int64_t FindDrawnRow(std::span<const Draw> draws, int64_t place) {
  for (const Draw& draw : draws.first(draws.size() - 1)) {
    const int64_t taken = draw.TakenOf(place);
    if (draw.TakenOf(place + 1) > taken) return draw.RowId(taken);
    place -= taken;
  }
  return draws.back().RowId(place);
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
  if (rows < 1 || rows > kMaxViewRows || epoch < 0 ||
      SaturatingMultiply(SaturatingAdd(epoch, 1), rows) == kSaturated) {
    return InvalidArgument("a mix cannot have ", rows, " rows in epoch ",
                           epoch);
  }
  JAGFEED_ASSIGN_OR_RETURN(const std::vector<double> weights,
                           RowWeights(parts, options));
  const std::vector<int64_t> starts = StartsOf(parts);
  const auto draws = std::make_shared<std::vector<Draw>>();
  for (size_t part = 0; part < parts.size(); ++part) {
    if (weights[part] == 0) continue;
    const double share = weights[part] / std::accumulate(weights.begin() + part,
                                                         weights.end(), 0.0);
    const int64_t size = parts[part]->rows();
    const uint64_t key = Mix(Mix(options.seed, 3), part);
    draws->push_back({std::llround(std::ldexp(share, Draw::kShareBits)),
                      starts[part], size, Mix(key, size),
                      Permutation(size, key)});
  }
  view.Reorder(rows,
               [draws, first = epoch * rows](std::span<int64_t> positions) {
                 for (int64_t& at : positions)
                   at = FindDrawnRow(*draws, first + at);
               });
  return view;
}

}  // namespace jagfeed
