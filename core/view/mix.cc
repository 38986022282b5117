#include <cmath>
#include <numeric>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/view/combine.h"
#include "jagfeed/core/view/lengths.h"
#include "jagfeed/core/view/permutation.h"

namespace jagfeed {
namespace {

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
  const auto draws = std::make_shared<std::vector<Draw>>();
  int64_t first_id = 0;
  for (size_t part = 0; part < parts.size();
       first_id += parts[part++]->rows()) {
    if (weights[part] == 0) continue;
    const double share = weights[part] / std::accumulate(weights.begin() + part,
                                                         weights.end(), 0.0);
    const int64_t size = parts[part]->rows();
    const uint64_t key = Mix(Mix(options.seed, 3), part);
    draws->push_back({std::llround(std::ldexp(share, Draw::kShareBits)),
                      first_id, size, Mix(key, size), Permutation(size, key)});
  }
  view.Reorder(rows,
               [draws, first = epoch * rows](std::span<int64_t> positions) {
                 for (int64_t& at : positions)
                   at = FindDrawnRow(*draws, first + at);
               });
  return view;
}

}  // namespace jagfeed
