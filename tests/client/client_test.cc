#include <cstdlib>

#include "client/served.h"

namespace jagfeed {
namespace {

using absl::StatusCode;
using testing::ElementsAre;
using ClientTest = Served;

// Checks up to `limit` batches against `rows`, and counts the rows seen.
void Consume(Loader::Pass& pass, const Lists& rows, std::vector<int>& seen,
             int64_t limit = -1) {
  while (limit-- != 0) {
    const std::optional<Batch> batch = Must(pass.Next());
    if (!batch) return;
    const Tensor& x = batch->fields[0].values;
    const std::vector<int64_t> flat = Flat(x);
    auto slot = flat.begin();
    for (const int64_t id : batch->row_ids) {
      std::vector<int64_t> padded = rows[id];
      padded.resize(x.shape[1]);
      ASSERT_TRUE(std::equal(padded.begin(), padded.end(), slot)) << id;
      slot += x.shape[1];
      ++seen[id];
    }
  }
}

TEST_F(ClientTest, CreatesPushesReadsAndDrops) {
  const Dataset dataset = Make({{1, 2}, {}, {3}});
  EXPECT_THAT(Must(client_.Datasets()), ElementsAre(dataset.name()));
  EXPECT_EQ(Must(dataset.Push(Must(dataset.Get(0)))), 3);
  EXPECT_EQ(Must(Must(client_.Open(dataset.name())).Size()), 4);

  const Batch batch = Must(dataset.GetBatch(std::array<int64_t, 2>{2, 3},
                                            {.padding = {.value = -1}}));
  EXPECT_THAT(Flat(Must(batch.Find("x"))->values), ElementsAre(3, -1, 1, 2));
  EXPECT_THAT(dataset.Get(4), Fails(StatusCode::kOutOfRange, "row 4"));

  Must(client_.Drop(dataset.name()));
  Must(client_.Create(dataset.name(), dataset.schema()));
  EXPECT_THAT(dataset.Size(), Fails(StatusCode::kNotFound, "another dataset"));
}

TEST_F(ClientTest, WritesSingleRows) {
  const Row row = Must(Make({{1, 2}}).Get(0));
  const Dataset dataset = Make({});
  Writer writer(dataset);
  Must(writer.Push(row));
  EXPECT_THAT(writer.Push({}), IsInvalid("field 'x': it is missing"));
  EXPECT_THAT(writer.Push({{"x", {DType::kInt64, {2}, row.at("x").buffer}}}),
              IsInvalid("do not match"));
  Must(writer.Push(row));
  EXPECT_EQ(Must(dataset.Size()), 0);
  Must(writer.Flush());
  EXPECT_THAT(Flat(DType::kInt32, Must(dataset.Slice("x", ":")).values.span()),
              ElementsAre(1, 2, 1, 2));
}

TEST_F(ClientTest, RefusesColumnsThatLie) {
  const Dataset dataset = Make({});
  const auto push = [&](const std::vector<int64_t>& extents) {
    Ragged column = MakeRagged({{1, 2}, {3}});
    column.extents = extents;
    return dataset.Extend({{"x", column}});
  };
  EXPECT_THAT(push({2, 2}), IsInvalid("3 values came"));
  EXPECT_THAT(push({1, 1}), IsInvalid("3 values came"));
  EXPECT_THAT(push({4, -1}), IsInvalid("row 1: shape (-1,) has a negative"));
  EXPECT_THAT(push({3}), IsInvalid("for 1 of 2 rows"));
  EXPECT_THAT(push({1, 1, 1}), IsInvalid("3 extents"));
  EXPECT_THAT(push({int64_t{1} << 62, 1}), IsInvalid("above the limit"));
  EXPECT_EQ(Must(dataset.Size()), 0);
}

// Short rows are copied into messages, long ones are referred to, and the
// longest spans several.
TEST_F(ClientTest, StreamsEveryRowOnceThroughARestart) {
  Random random(1);
  Lists rows = random.MakeLists(300, 3000);
  rows.emplace_back(600'000, 5);
  const Dataset dataset = Make(rows);
  for (int copy = 0; copy < 7; ++copy) {
    Must(dataset.Extend(
        {{"x", MakeRagged({rows.begin(), rows.begin() + 301})}}));
    for (int row = 0; row < 301; ++row) rows.push_back(rows[row]);
  }

  Loader loader = Must(dataset.Batches({.batch_size = 3, .shuffle = true}));
  std::vector<int> seen(rows.size());
  Loader::Pass pass = Must(loader.Begin());
  Consume(pass, rows, seen, /*limit=*/10);
  server_.reset();
  server_ = Start();
  Consume(pass, rows, seen);
  EXPECT_THAT(seen, testing::Each(1));
  EXPECT_EQ(loader.state().cursor.epoch, 1);
}

TEST_F(ClientTest, ResumesFromWhatWasTaken) {
  const Lists rows = Random(2).MakeLists(100, 5);
  const Dataset dataset = Make(rows);
  std::vector<int> seen(rows.size());
  Loader first = Must(dataset.Batches({.batch_size = 7, .shuffle = true}));
  {
    Loader::Pass pass = Must(first.Begin());
    Consume(pass, rows, seen, /*limit=*/3);
  }
  Loader second = Must(dataset.Batches({.batch_size = 4, .shuffle = true}));
  Must(second.Resume(first.state()));
  Loader::Pass pass = Must(second.Begin());
  Consume(pass, rows, seen);
  EXPECT_THAT(seen, testing::Each(1));
}

TEST_F(ClientTest, RunsTheExample) {
  const std::string command = QUICKSTART_PATH " " + server_->address();
  EXPECT_EQ(std::system(command.c_str()), 0);
  EXPECT_EQ(Must(Must(client_.Open("quickstart")).Size()), 3);
}

}  // namespace
}  // namespace jagfeed
