#include <algorithm>
#include <numeric>

#include "core/stores.h"
#include "jagfeed/core/collate/collate.h"
#include "jagfeed/core/plan/epoch_plan.h"
#include "jagfeed/core/plan/plan_stats.h"

namespace jagfeed {
namespace {

using testing::ElementsAre;
using Steps = std::vector<std::vector<Step>>;  // By step and rank.

struct Loader {
  Rules MakeRules() const {
    return Must(Rules::Create(*view, plan,
                              Must(ResolveLayout(view->schema(), collate))));
  }
  Cursor Start() const {
    return Must(StartOfEpoch({}, MakeRules(), /*epoch=*/2));
  }

  Steps Run(const Cursor& from) const {
    const auto epoch =
        Must(EpochPlanner(view, MakeRules(), from).PlanFrom(from.position));
    Steps steps(epoch->steps(), std::vector<Step>(plan.world_size));
    for (int64_t rank = 0; rank < plan.world_size; ++rank) {
      const auto source = StepsOf(epoch, from.position, rank);
      for (std::vector<Step>& step : steps)
        EXPECT_TRUE(source->Next(step[rank]));
      Step past;
      EXPECT_FALSE(source->Next(past));
    }
    EXPECT_EQ(Must(PlanStats::Of(*epoch)).rows,
              epoch->PositionAfter(epoch->steps()) - from.position);
    return steps;
  }

  std::shared_ptr<const ResolvedView> view;
  PlanOptions plan;
  CollateOptions collate = {};
};

Lists BatchesOf(std::span<const std::vector<Step>> steps) {
  Lists batches;
  for (const std::vector<Step>& ranks : steps) {
    for (const Step& step : ranks) batches.push_back(step.row_ids);
  }
  return batches;
}

std::vector<int64_t> SortedRows(const Lists& batches) {
  std::vector<int64_t> rows;
  for (const auto& batch : batches)
    rows.insert(rows.end(), batch.begin(), batch.end());
  std::ranges::sort(rows);
  return rows;
}

Loader RandomLoader(Random& random, const Lists& rows) {
  Loader loader = {ViewOf(MakeRagged(rows)),
                   {.batch_size = random.Between(1, 5),
                    .max_tokens = random.Between(0, 1) * random.Between(8, 30),
                    .shuffle = random.Between(0, 2) > 0,
                    .bucket = random.Between(0, 2) == 0,
                    .world_size = random.Between(1, 5)},
                   {.layout = static_cast<Layout>(random.Between(0, 2))}};
  if (loader.collate.layout == Layout::kPacked) {
    loader.plan.max_tokens = 0;
    loader.collate.pack_length = random.Between(8, 20);
  } else if (loader.plan.max_tokens > 0 && random.Between(0, 1) == 0) {
    loader.plan.batch_size = 0;
  }
  return loader;
}

void ExpectWithinBounds(const Loader& loader, const Step& step) {
  const BatchField x =
      Must(Collate(Must(ResolveLayout(loader.view->schema(), loader.collate)),
                   step, *loader.view))
          .fields[0];
  const int64_t size = x.values.shape.CellElements();
  const bool packed = loader.collate.layout == Layout::kPacked;
  if (loader.plan.max_tokens > 0) {
    EXPECT_LE(size, loader.plan.max_tokens);
  }
  if (loader.plan.batch_size > 0) {
    EXPECT_LE(packed ? x.values.shape[0] : x.rows, loader.plan.batch_size);
  }
  EXPECT_EQ(Flat(Must(x.CuSeqlens())).back(), size);
  // No stored value is 0.
  EXPECT_EQ(std::ranges::count(Flat(Must(x.SegmentIds())), 0),
            std::ranges::count(Flat(x.values), 0));
}

TEST(PlanTest, KeepsItsPromises) {
  for (int seed = 0; seed < 1000; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Lists rows = random.MakeLists(random.Between(1, 50), 8);
    Loader loader = RandomLoader(random, rows);
    Cursor cursor = loader.Start();
    const Steps steps = loader.Run(cursor);

    std::vector<int64_t> all(rows.size());
    std::iota(all.begin(), all.end(), 0);
    const Lists batches = BatchesOf(steps);
    ASSERT_EQ(SortedRows(batches), all);
    EXPECT_EQ(std::ranges::count(batches, 0U, &std::vector<int64_t>::size),
              std::max<int64_t>(std::ssize(batches) - std::ssize(rows), 0));
    for (const Step& step : steps.back()) ExpectWithinBounds(loader, step);
    for (const Step& step : steps.front()) ExpectWithinBounds(loader, step);

    // Planning afresh from any step gives the same, or at another world size
    // the same rows.
    const int64_t taken = random.Between(1, std::ssize(steps));
    const Lists rest = BatchesOf(std::span(steps).subspan(taken));
    cursor.position = steps[taken - 1][0].end;
    EXPECT_EQ(BatchesOf(loader.Run(cursor)), rest);
    loader.plan.world_size = random.Between(1, 5);
    Must(CheckResumable(cursor, loader.Start(), std::ssize(rows)));
    EXPECT_EQ(SortedRows(BatchesOf(loader.Run(cursor))), SortedRows(rest));
  }
}

// Saved cursors rely on these. If they must change, so must kPlanVersion.
TEST(PlanTest, IsPinned) {
  const auto view = ViewOf(MakeRagged(Random(1).MakeLists(5000, 40)));
  const auto digest = [&](PlanOptions plan,
                          const CollateOptions& collate = {}) {
    plan.shuffle = true;
    plan.seed = 7;
    plan.world_size = 3;
    const Loader loader = {view, plan, collate};
    uint64_t hash = 0;
    for (const auto& batch : BatchesOf(loader.Run(loader.Start()))) {
      hash = Mix(hash, Hash(AsBytes(batch)));
    }
    return hash % 1'000'000;
  };
  EXPECT_THAT(
      (std::vector{digest({.batch_size = 4}), digest({.max_tokens = 200}),
                   digest({.max_tokens = 200, .bucket = true}),
                   digest({.max_tokens = 200}, {.layout = Layout::kRagged}),
                   digest({.batch_size = 2},
                          {.layout = Layout::kPacked, .pack_length = 48})}),
      ElementsAre(962786, 350307, 641507, 308136, 533015));
}

TEST(PlanTest, RefusesACursorOfAnotherOrder) {
  const Cursor start = Loader{
      ViewOf(MakeRagged({{1}, {2}})),
      {.batch_size = 1,
       .shuffle = true}}.Start();
  const auto refusal = [&](auto change) {
    Cursor cursor = start;
    change(cursor);
    return std::string(CheckResumable(cursor, start, /*rows=*/2).message());
  };
  using testing::HasSubstr;
  EXPECT_THAT(refusal([](Cursor& c) { ++c.data.fingerprint; }),
              HasSubstr("data"));
  EXPECT_THAT(refusal([](Cursor& c) { ++c.seed; }), HasSubstr("seed 1"));
  EXPECT_THAT(refusal([](Cursor& c) { c.shuffle = false; }), HasSubstr("off"));
  EXPECT_THAT(refusal([](Cursor& c) { ++c.plan_version; }),
              HasSubstr("version"));
  EXPECT_THAT(refusal([](Cursor& c) { c.position = 3; }), HasSubstr("outside"));
  EXPECT_THAT(refusal([](Cursor& c) { c.world_size = 3; }),
              HasSubstr("world_size"));
}

}  // namespace
}  // namespace jagfeed
