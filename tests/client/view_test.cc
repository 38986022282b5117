#include <algorithm>
#include <limits>
#include <numeric>

#include "client/served.h"

namespace jagfeed {
namespace {

using testing::ElementsAre;
using ViewTest = Served;

Lists ToLists(const Ragged& ragged) {
  const std::vector<int64_t> flat = Flat(ragged.dtype, ragged.values.span());
  Lists lists;
  auto next = flat.begin();
  for (const int64_t length : ragged.extents) {
    lists.emplace_back(next, next + length);
    next += length;
  }
  return lists;
}

// Python's list[begin:end:step], the slow way.
template <typename T>
std::vector<T> Take(const std::vector<T>& list, const Index& range) {
  const __int128_t size = std::ssize(list);
  const auto place = [size](__int128_t at) { return at < 0 ? at + size : at; };
  const bool forward = range.step > 0;
  __int128_t at = place(range.begin.value_or(forward ? 0 : -1));
  at = forward ? std::max<__int128_t>(at, 0) : std::min(at, size - 1);
  std::vector<T> taken;
  for (; 0 <= at && at < size; at += range.step) {
    if (range.end &&
        (forward ? at >= place(*range.end) : at <= place(*range.end))) {
      break;
    }
    taken.push_back(list[at]);
  }
  return taken;
}

Lists Chunks(const Lists& lists, int64_t size) {
  Lists chunks;
  for (const std::vector<int64_t>& list : lists) {
    for (int64_t at = 0; at == 0 || at < std::ssize(list); at += size) {
      chunks.push_back(Take(list, Index::Range(at, at + size)));
    }
  }
  return chunks;
}

Index RandomRange(Random& random) {
  using Limits = std::numeric_limits<int64_t>;
  const auto number = [&]() -> std::optional<int64_t> {
    const int64_t kind = random.Between(0, 19);
    if (kind < 2) return kind == 0 ? Limits::min() : Limits::max();
    return kind < 14 ? std::nullopt : std::optional(random.Between(-5, 5));
  };
  const Index range = {Index::Kind::kRange, number(), number(),
                       number().value_or(random.Between(0, 1) * 2 - 1)};
  return range.step == 0 ? Index() : range;
}

// Applies one random operation to both.
void Change(Random& random, View& view, Lists& lists) {
  const Index range = RandomRange(random);
  const int64_t value = random.Between(0, 5);
  const auto transform = [&](const Expression& x, auto change) {
    view = Must(view.Transform({{"x", x}}));
    std::ranges::for_each(lists, change);
  };
  const Expression x = Col("x");
  switch (random.Between(0, 9)) {
    case 7:
      view = Must(view.Chunk(value + 1));
      lists = Chunks(lists, value + 1);
      break;
    case 8: {
      view = Must(view.Windows(value + 1));
      std::vector<int64_t> all;
      for (const auto& list : lists)
        all.insert(all.end(), list.begin(), list.end());
      lists = all.empty() ? Lists() : Chunks({all}, value + 1);
      break;
    }
    case 9: {
      view = Must(Concat({Must(view.Range(range)), view}));
      const Lists first = Take(lists, range);
      lists.insert(lists.begin(), first.begin(), first.end());
      break;
    }
    case 0:
      view = Must(view.Range(range));
      lists = Take(lists, range);
      break;
    case 1:
      view = Must(view.Filter(~(Length(x) == value) | Length(x).IsIn({0})));
      std::erase_if(
          lists, [&](auto& l) { return value > 0 && std::ssize(l) == value; });
      break;
    case 2:
      return transform(x.Append({value, 7}),
                       [&](auto& l) { l.insert(l.end(), {value, 7}); });
    case 3:
      return transform(x.Prepend({value}),
                       [&](auto& l) { l.insert(l.begin(), value); });
    case 4:
      return transform(
          x.Cast(value % 2 == 0 ? DType::kFloat64 : DType::kInt16).Shift(value),
          [&](auto& l) {
            for (int64_t& element : l) element += value;
          });
    default: return transform(x[{range}], [&](auto& l) { l = Take(l, range); });
  }
}

TEST_F(ViewTest, ChainsAgreeWithLists) {
  for (int seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    Lists lists = random.MakeLists(12, seed % 10 == 0 ? 1500 : 9);
    View view = Make(lists);
    for (int i = 0; i < 6; ++i) Change(random, view, lists);
    ASSERT_EQ(ToLists(Must(view.Slice("x", "..."))), lists);
    if (lists.empty()) continue;
    const std::optional<Batch> batch = Must(
        Must(Must(Mix({view}, {.weights = {1}}))
                 .Batches({.batch_size = 1 << 20}, {.layout = Layout::kRagged}))
            .Peek());
    const BatchField x = batch.value_or(Batch()).fields.at(0);
    EXPECT_EQ(Flat(Must(x.CuSeqlens())).back(), x.values.shape[0]);
  }
}

TEST_F(ViewTest, SlicesInEverySpelling) {
  const Dataset dataset = Make({{1, 2, 3}, {4, 5}});
  const auto flat = [&](const auto& subscript) {
    const Ragged slice = Must(dataset.Slice("x", subscript));
    return Flat(slice.dtype, slice.values.span());
  };
  EXPECT_THAT(flat(absl::string_view("::-1, None, -1")), ElementsAre(5, 3));
  EXPECT_THAT(flat(Must(BeginSizeSubscript({{0, 1}}, {{-1, 1}}))),
              ElementsAre(2, 5));
  EXPECT_THAT(flat(Must(StridedSubscript(
                  {.begin = {0, 1}, .end = {0, 9}, .shrink_axis_mask = 1}))),
              ElementsAre(2, 3));
  EXPECT_THAT(dataset.Slice("x", ":, 2"),
              Fails(absl::StatusCode::kOutOfRange, "row 1: index 2"));
  EXPECT_EQ(Must(dataset.ShapeOf("x")), (Shape{2, kVaries}));
  EXPECT_THAT(Flat(Must(dataset.Shapes("x"))), ElementsAre(3, 2));
}

TEST_F(ViewTest, SendsALongOrderAgainAfterARestart) {
  std::vector<int64_t> order(200'000);
  std::iota(order.rbegin(), order.rend(), 0);
  const View view = Must(Make(Lists(order.size())).Shuffle(order));
  server_.reset();
  server_ = Start();
  EXPECT_EQ(Flat(Must(view.RowIds())), order);
}

TEST_F(ViewTest, RowsChainAndIterateAgain) {
  const Rows rows =
      Must(Make({{1}, {}, {2, 3}}).Transform({{"x", Col("x").RandomCrop({5})}}))
          .ByRow()
          .Transform([](const Row& row) { return Row{{"y", row.at("x")}}; })
          .Filter([](const Row& row) { return row.at("y").shape[0] > 0; });
  for (int pass = 0; pass < 2; ++pass) {
    Lists seen;
    const Rows::Iterator next = Must(rows.Begin());
    while (const auto row = Must(next())) seen.push_back(Flat(row->at("y")));
    EXPECT_EQ(seen, (Lists{{1}, {2, 3}}));
  }
}

}  // namespace
}  // namespace jagfeed
