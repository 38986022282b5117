#include <algorithm>
#include <numeric>

#include "core/stores.h"
#include "jagfeed/core/plan/epoch_plan.h"

namespace jagfeed {
namespace {

using testing::ElementsAre;

// [step][rank], from `cursor` on if there is one.
std::vector<std::vector<Step>> RunAllRanks(
    const std::shared_ptr<const ResolvedView>& view, PlanOptions options,
    const std::optional<Cursor>& cursor = {}) {
  std::vector<std::vector<Step>> steps;
  for (options.rank = 0; options.rank < options.world_size; ++options.rank) {
    const auto plan = Must(EpochPlan::Create(view, {}, options, /*epoch=*/0));
    if (cursor) Must(plan->Seek(*cursor));
    size_t index = 0;
    for (Step step; plan->Next(step); ++index) {
      if (options.rank == 0) steps.emplace_back();
      steps.at(index).push_back(step);
    }
    EXPECT_EQ(index, cursor ? steps.size() : plan->steps());
  }
  return steps;
}

std::vector<int64_t> OrderOf(const std::vector<std::vector<Step>>& steps) {
  std::vector<int64_t> order;
  for (const std::vector<Step>& ranks : steps) {
    for (const Step& step : ranks) {
      order.insert(order.end(), step.row_ids.begin(), step.row_ids.end());
    }
  }
  return order;
}

TEST(PlanTest, KeepsItsPromises) {
  for (int seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Lists rows = random.MakeLists(random.Between(0, 40), 4);
    const auto view = ViewOf(MakeRagged(rows));
    PlanOptions options = {.batch_size = random.Between(1, 5),
                           .shuffle = seed % 2 == 0,
                           .seed = static_cast<uint64_t>(seed),
                           .world_size = random.Between(1, 5)};
    const auto steps = RunAllRanks(view, options);

    const std::vector<int64_t> order = OrderOf(steps);
    std::vector<int64_t> all(rows.size());
    std::iota(all.begin(), all.end(), 0);
    ASSERT_TRUE(std::ranges::is_permutation(order, all));
    const bool enough =
        std::ssize(rows) >= std::ssize(steps) * options.world_size;
    for (const std::vector<Step>& ranks : steps) {
      const std::vector<int64_t> ids = OrderOf({ranks});
      int64_t tokens = 0;
      for (const int64_t id : ids) tokens += std::ssize(rows[id]);
      for (const Step& step : ranks) {
        EXPECT_LE(step.row_ids.size(), options.batch_size);
        EXPECT_TRUE(!step.row_ids.empty() || !enough);
        EXPECT_EQ(step.step_rows, ids.size());
        EXPECT_EQ(step.step_tokens, tokens);
      }
    }

    // From any step, other sizes go on through the same order.
    if (steps.empty()) continue;
    Cursor cursor = Must(EpochPlan::Create(view, {}, options, 0))->cursor();
    cursor.position = steps[random.Between(0, std::ssize(steps) - 1)][0].end;
    options.batch_size = random.Between(1, 5);
    options.world_size = random.Between(1, 5);
    EXPECT_EQ(OrderOf(RunAllRanks(view, options, cursor)),
              std::vector(order.begin() + cursor.position, order.end()));
  }
}

TEST(PlanTest, HoldsRowsBackOrDropsThem) {
  const auto view = ViewOf(MakeRagged(Lists(10)));
  PlanOptions options = {.batch_size = 3, .world_size = 3};
  const auto steps = RunAllRanks(view, options);
  ASSERT_EQ(steps.size(), 2);
  EXPECT_THAT(OrderOf({steps[1]}), ElementsAre(7, 8, 9));
  options.drop_last = true;
  EXPECT_THAT(OrderOf(RunAllRanks(view, options)),
              ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8));
}

// Saved cursors rely on this. If it must change, so must kPlanVersion.
TEST(PlanTest, IsPinned) {
  const auto view = ViewOf(MakeRagged(Lists(5000)));
  Step step;
  ASSERT_TRUE(
      Must(EpochPlan::Create(view, {},
                             {.batch_size = 4, .shuffle = true, .seed = 7}, 2))
          ->Next(step));
  EXPECT_THAT(step.row_ids, ElementsAre(4498, 518, 941, 1342));
}

TEST(PlanTest, RefusesACursorOfAnotherOrder) {
  const auto view = ViewOf(MakeRagged({{1}, {2}}));
  const auto plan = Must(EpochPlan::Create(
      view, {}, {.batch_size = 1, .shuffle = true}, /*epoch=*/0));
  const auto refusal = [&](auto change) {
    Cursor cursor = plan->cursor();
    change(cursor);
    return std::string(plan->Seek(cursor).message());
  };
  using testing::HasSubstr;
  EXPECT_THAT(refusal([](Cursor& c) { ++c.data.fingerprint; }),
              HasSubstr("data"));
  EXPECT_THAT(refusal([](Cursor& c) { ++c.seed; }), HasSubstr("seed 1"));
  EXPECT_THAT(refusal([](Cursor& c) { c.shuffle = false; }), HasSubstr("off"));
  EXPECT_THAT(refusal([](Cursor& c) { ++c.plan_version; }),
              HasSubstr("version"));
  EXPECT_THAT(refusal([](Cursor& c) { c.position = 3; }), HasSubstr("outside"));
}

}  // namespace
}  // namespace jagfeed
