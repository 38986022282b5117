#include "jagfeed/core/collate/collate.h"

#include <algorithm>

#include "core/stores.h"
#include "jagfeed/core/collate/padding_sink.h"

namespace jagfeed {
namespace {

using testing::ElementsAre;

BatchField CollateAll(const Lists& rows, const CollateOptions& options) {
  const auto view = ViewOf(MakeRagged(rows));
  Step step;
  for (int64_t id = 0; id < view->rows(); ++id) step.row_ids.push_back(id);
  return Must(
             Collate(Must(ResolveLayout(view->schema(), options)), step, *view))
      .fields[0];
}

TEST(CollateTest, PadsOnTheLeft) {
  const BatchField x =
      CollateAll({{9, 2}, {}, {3, 4, 5}},
                 {.padding = {.value = 9, .side = PadSide::kLeft}});
  EXPECT_EQ(x.values.shape, (Shape{3, 3}));
  EXPECT_THAT(Flat(x.values), ElementsAre(9, 9, 2, 9, 9, 9, 3, 4, 5));
  EXPECT_THAT(Flat(Must(x.Mask())), ElementsAre(0, 1, 1, 0, 0, 0, 1, 1, 1));
  EXPECT_THAT(Flat(Must(x.PositionIds())),
              ElementsAre(0, 0, 1, 0, 0, 0, 0, 1, 2));
  EXPECT_THAT(Flat(Must(x.CuSeqlens())), ElementsAre(0, 1, 3, 6, 6, 9));
}

TEST(CollateTest, JoinsRaggedRows) {
  const BatchField x =
      CollateAll({{1, 2}, {}, {3, 4, 5}}, {.layout = Layout::kRagged});
  EXPECT_THAT(Flat(x.values), ElementsAre(1, 2, 3, 4, 5));
  EXPECT_THAT(Flat(Must(x.Lengths())), ElementsAre(2, 0, 3));
  EXPECT_THAT(Flat(Must(x.SegmentIds())), ElementsAre(1, 1, 3, 3, 3));
  EXPECT_THAT(Flat(Must(x.CuSeqlens())), ElementsAre(0, 2, 2, 5));
}

// Places a row in its slot, one element at a time.
void PlaceRow(const Shape& row, const Shape& slot, PadSide side,
              const int16_t* values, int64_t* out) {
  for (int64_t element = 0; element < row.CellElements(); ++element) {
    int64_t place = 0;
    int64_t stride = 1;
    for (int64_t axis = row.rank() - 1, rest = element; axis >= 0; --axis) {
      const int64_t size = row.begin()[axis];
      const int64_t room = slot.begin()[axis];
      place +=
          stride * (rest % size + (side == PadSide::kLeft ? room - size : 0));
      rest /= size;
      stride *= room;
    }
    out[place] = values[element];
  }
}

TEST(PaddingSinkTest, AgreesWithAnElementLoopHoweverRunsAreCut) {
  for (int seed = 0; seed < 1000; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    Field field = {"x", DType::kInt16};
    for (int64_t rank = random.Between(0, 4); rank > 0; --rank) {
      field.shape.Append(random.Between(0, 1) ? kVaries : random.Between(0, 3));
    }
    const int64_t rows = random.Between(0, 4);
    const int64_t axes = field.shape.varying_axes();
    std::vector<int64_t> extents(rows * axes);
    for (int64_t& extent : extents) extent = random.Between(0, 3);
    std::vector<int16_t> values(ValueBytes(field, rows, extents) / 2);
    for (int16_t& value : values)
      value = static_cast<int16_t>(random.Between(1, 999));

    const int64_t pad = seed % 3 == 0 ? 0 : -300;
    const PadSide side = seed % 2 == 0 ? PadSide::kLeft : PadSide::kRight;
    const Padding padding = {
        .value = pad, .multiple_of = random.Between(1, 3), .side = side};
    const FieldLayout layout =
        Must(ResolveLayout({field}, {.padding = padding}))->front();
    const Tensor output = Must(
        Tensor::Allocate(field.dtype, Must(layout.BatchShape(rows, extents))));
    PaddingSink sink(layout, extents, output);
    for (Bytes rest = AsBytes(values); !rest.empty();) {
      const int64_t size = std::min(random.Between(1, 20), std::ssize(rest));
      sink.Write(rest.first(size));
      rest = rest.subspan(size);
    }
    sink.Finish();

    const Shape slot = output.shape.WithoutFirstAxis();
    std::vector<int64_t> expected(output.shape.CellElements(), pad);
    for (int64_t row = 0, done = 0; row < rows; ++row) {
      const Shape shape = field.shape.WithExtents(extents.data() + row * axes);
      PlaceRow(shape, slot, side, values.data() + done,
               expected.data() + row * slot.CellElements());
      done += shape.CellElements();
    }
    ASSERT_EQ(Flat(output), expected);
  }
}

}  // namespace
}  // namespace jagfeed
