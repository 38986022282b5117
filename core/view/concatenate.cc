#include <algorithm>
#include <numeric>
#include <utility>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/prefetch.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/view/combine.h"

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
    const Located located = Locate(rows);
    std::vector<int64_t> by_part(extents.size());
    located.ForEachPart([&](size_t part, size_t first, RowIds ids) {
      sources_[part]->Measure(
          ids, std::span(by_part).subspan(first * axes, ids.size() * axes));
    });
    for (size_t i = 0; i < rows.size(); ++i) {
      std::copy_n(by_part.begin() + located.places[i] * axes, axes,
                  extents.begin() + i * axes);
    }
  }

  bool is_random() const override {
    return std::ranges::any_of(sources_, &FieldSource::is_random);
  }
  void FindOrigins(std::vector<Origin>& origins) const override {
    for (const SourcePtr& source : sources_) source->FindOrigins(origins);
  }

  int64_t PageIn(RowIds rows) const override {
    int64_t bytes = 0;
    Locate(rows).ForEachPart([&](size_t part, size_t, RowIds ids) {
      bytes += sources_[part]->PageIn(ids);
    });
    return bytes;
  }

  bool has_cuts() const override {
    return std::ranges::any_of(sources_, &FieldSource::has_cuts);
  }

  Cuts FindCuts(RowIds rows) const override {
    Cuts cuts;
    ForEachRun(rows, /*prefetch=*/false,
               [&](const FieldSource& source, size_t, RowIds ids) {
                 const Cuts found = source.FindCuts(ids);
                 for (int64_t row = 0; row < std::ssize(ids);
                      ++row, cuts.EndRow()) {
                   for (const int64_t place : found.Of(row)) cuts.Add(place);
                 }
               });
    return cuts;
  }

  absl::Status Read(RowIds rows, ValueSink& sink) const override {
    absl::Status status;
    ForEachRun(rows, !sink.RefersTo(Memory::kHost),
               [&](const FieldSource& source, size_t, RowIds ids) {
                 if (status.ok()) status = source.Read(ids, sink);
               });
    return status;
  }

  absl::Status ReadWindows(RowIds rows, Windows windows,
                           ValueSink& sink) const override {
    const size_t rank = shape().rank();
    absl::Status status;
    ForEachRun(rows, !sink.RefersTo(Memory::kHost),
               [&](const FieldSource& source, size_t first, RowIds ids) {
                 if (!status.ok()) return;
                 status = source.ReadWindows(
                     ids, windows.subspan(first * rank, ids.size() * rank),
                     sink);
               });
    return status;
  }

 private:
  // Some rows, sorted by part. Asking each part for all of its rows at once
  // lets their cache misses overlap.
  struct Located {
    // Calls visit(part, index of its first id, its ids).
    void ForEachPart(auto visit) const {
      for (size_t part = 0, first = 0; part < ends.size();
           first = ends[part++]) {
        if (ends[part] > first)
          visit(part, first, RowIds(ids).subspan(first, ends[part] - first));
      }
    }

    std::vector<size_t> parts;   // Of each row.
    std::vector<size_t> places;  // Of each row, in `ids`.
    std::vector<int64_t> ids;    // The parts' own.
    std::vector<size_t> ends;    // Of each part's ids.
  };

  Located Locate(RowIds rows) const {
    const size_t count = rows.size();
    Located at = {std::vector<size_t>(count), std::vector<size_t>(count),
                  std::vector<int64_t>(count),
                  std::vector<size_t>(parts_.size())};
    for (size_t i = 0; i < count; ++i)
      ++at.ends[at.parts[i] = LastNotAbove(starts_, rows[i])];
    std::exclusive_scan(at.ends.begin(), at.ends.end(), at.ends.begin(),
                        size_t{0});
    for (size_t i = 0; i < count; ++i) {
      at.ids[at.places[i] = at.ends[at.parts[i]]++] =
          rows[i] - starts_[at.parts[i]];
    }
    at.ForEachPart([&](size_t part, size_t first, RowIds ids) {
      parts_[part]->FindRows(std::span(at.ids).subspan(first, ids.size()));
    });
    return at;
  }

  // Calls visit(source, index of the first, the source's own ids) for each run
  // of rows that are in one part.
  void ForEachRun(RowIds rows, bool prefetch, auto visit) const {
    const Located at = Locate(rows);
    for (size_t first = 0, end = 0; first < rows.size(); first = end) {
      while (end < rows.size() && at.parts[end] == at.parts[first]) {
        if (const size_t ahead = end++ + kRowsAhead;
            prefetch && ahead < rows.size()) {
          sources_[at.parts[ahead]]->Prefetch(at.ids[at.places[ahead]]);
        }
      }
      visit(*sources_[at.parts[first]], first,
            RowIds(at.ids).subspan(at.places[first], end - first));
    }
  }

  const ViewParts parts_;
  const std::vector<int64_t> starts_;
  const std::vector<SourcePtr> sources_;
};

absl::StatusOr<Pipeline> ConcatenateField(const ViewParts& parts,
                                          const Field& field) {
  std::vector<Pipeline> pipelines;
  for (const auto& part : parts) {
    const absl::StatusOr<int> index = FindField(part->schema(), field.name);
    const auto describe = [](const Field& f) {
      return absl::StrCat(NameOf(f.dtype), f.shape.ToString());
    };
    if (!index.ok() || part->schema().size() != parts[0]->schema().size()) {
      return InvalidArgument("part ", pipelines.size(),
                             " does not have just the fields of part 0");
    }
    if (const Field& theirs = part->schema()[*index]; theirs != field) {
      return InvalidArgument("field ", Quoted(field.name), " is ",
                             describe(field), " in part 0, and ",
                             describe(theirs), " in part ", pipelines.size());
    }
    pipelines.push_back(part->pipeline(*index));
  }

  // A conversion that all the parts share stays last, for a client to run.
  const Conversion& first = pipelines[0].conversion();
  const bool shared =
      std::ranges::count(pipelines, first, &Pipeline::conversion) ==
      std::ssize(pipelines);
  std::vector<SourcePtr> sources(pipelines.size());
  std::ranges::transform(pipelines, sources.begin(),
                         shared ? &Pipeline::unconverted : &Pipeline::source);
  return Pipeline(
      std::make_shared<ConcatenatedSource>(parts, std::move(sources)),
      shared ? first : Conversion(field.dtype));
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

}  // namespace jagfeed
