#include <array>
#include <cmath>
#include <limits>

#include "jagfeed/core/tensor/cast.h"
#include "testing.h"

namespace jagfeed {
namespace {

using testing::ElementsAre;

TEST(ShapeTest, PrintsAndParses) {
  for (const char* text :
       {"()", "(5,)", "(2,3)", "(-1,0,80)", "(1,2,3,4,5,6,7,8,9)"}) {
    EXPECT_EQ(Must(Shape::Parse(text)).ToString(), text);
  }
  EXPECT_EQ(Must(Shape::Parse(" ( 2 , 3 , ) ")), (Shape{2, 3}));
  EXPECT_NE((Shape{2, 3}), (Shape{2, 3, 1}));
}

TEST(ShapeTest, RefusesOtherText) {
  for (const char* text : {"", "(", "2,3", "(,)", "(2,,3)", "(-2,)", "(a,)",
                           "(1.5,)", "(9223372036854775808,)", "(2,3)x"}) {
    EXPECT_THAT(Shape::Parse(text), IsInvalid("not a shape")) << text;
  }
}

TEST(ShapeTest, CountsElements) {
  constexpr int64_t kHuge = int64_t{1} << 62;
  EXPECT_EQ(Must(Shape{}.ElementCount()), 1);
  EXPECT_EQ(Must(Shape{2, 3}.ElementCount()), 6);
  EXPECT_EQ(Must(Shape{kHuge, kHuge, 0}.ElementCount()), 0);
  EXPECT_THAT((Shape{kHuge, 4}.ElementCount()), IsInvalid("overflows"));
  EXPECT_THAT((Shape{kVaries, 4}.ElementCount()), IsInvalid("no fixed size"));
}

TEST(CastTest, KeepsWhatFits) {
  constexpr int64_t kOdd = (int64_t{1} << 53) + 1;
  constexpr uint64_t kLargest = std::numeric_limits<uint64_t>::max();
  EXPECT_EQ(Must(Fit(kOdd, DType::kInt64)), Scalar(kOdd));
  EXPECT_EQ(Must(Fit(kLargest, DType::kUint64)), Scalar(kLargest));
  EXPECT_EQ(Must(Fit(-128.0, DType::kInt8)), Scalar(-128));
  EXPECT_EQ(Must(Fit(1.0, DType::kBool)), Scalar(1));
  EXPECT_EQ(Must(Fit(2048, DType::kFloat16)), Scalar(2048.0));
  EXPECT_EQ(Must(Fit(0.1, DType::kFloat32)), Scalar(double{0.1F}));
  EXPECT_EQ(Must(Fit(-HUGE_VAL, DType::kFloat16)), Scalar(-HUGE_VAL));
  EXPECT_TRUE(std::isnan(std::get<double>(Must(Fit(NAN, DType::kBfloat16)))));
}

TEST(CastTest, RefusesWhatDoesNot) {
  const std::vector<std::pair<DType, Scalar>> misfits = {
      {DType::kUint16, 70000},     {DType::kUint64, -1},
      {DType::kInt32, 1.5},        {DType::kInt64, 0x1p63},
      {DType::kUint8, 256.0},      {DType::kInt32, NAN},
      {DType::kInt32, HUGE_VAL},   {DType::kBool, 2},
      {DType::kFloat16, 65520.0},  {DType::kFloat16, 2049},
      {DType::kBfloat16, 257},     {DType::kFloat32, 1e39},
      {DType::kFloat32, 16777217}, {DType::kFloat64, ~uint64_t{0}}};
  for (const auto& [dtype, value] : misfits) {
    EXPECT_THAT(Fit(value, dtype),
                IsInvalid(absl::StrCat("value ", ToString(value),
                                       " does not fit ", NameOf(dtype))));
  }
}

TEST(CastTest, RoundsToBfloat16Once) {
  // As a float32 this is a tie, which would round down to 1.
  EXPECT_EQ(Must(Fit(1 + 0x1p-8 + 0x1p-40, DType::kBfloat16)),
            Scalar(1 + 0x1p-7));
  EXPECT_EQ(Must(Fit(1 + 0x1p-8, DType::kBfloat16)), Scalar(1.0));
}

TEST(CastTest, FindsTheFirstMisfit) {
  std::vector<int32_t> input(1000, 7);
  input[777] = 300;
  input[900] = -1;
  std::vector<std::byte> output(input.size());
  int64_t misfit = 0;
  EXPECT_THAT(Cast(DType::kInt32, AsBytes(input).data(), 1000, DType::kUint8,
                   output.data(), &misfit),
              IsInvalid("value 300"));
  EXPECT_EQ(misfit, 777);
}

TEST(BufferTest, IsAlignedAndReusedOnlyOnceReleased) {
  Buffer first = Must(Buffer::Allocate(100'000));
  const std::byte* address = first.data();
  EXPECT_EQ(reinterpret_cast<uintptr_t>(address) % 64, 0);
  const Buffer second = Must(Buffer::Allocate(100'000));
  EXPECT_NE(second.data(), address);
  first = {};
  EXPECT_EQ(Must(Buffer::Allocate(99'000)).data(), address);
}

TEST(BufferTest, RefusesMoreThanTheMachineHas) {
  EXPECT_THAT(Buffer::Allocate(int64_t{1} << 50),
              Fails(absl::StatusCode::kResourceExhausted, "out of memory"));
}

TEST(RaggedTest, ChecksOffsets) {
  const Tensor values = Must(Tensor::Allocate(DType::kInt8, {5, 2}));
  const auto make = [&](const std::vector<int64_t>& offsets) {
    return Ragged::FromOffsets(values, offsets);
  };
  const Ragged ragged = Must(make({0, 2, 2, 5}));
  EXPECT_EQ(ragged.shape, (Shape{3, kVaries, 2}));
  EXPECT_THAT(ragged.extents, ElementsAre(2, 0, 3));
  EXPECT_THAT(make({}), IsInvalid("start with 0"));
  EXPECT_THAT(make({1, 5}), IsInvalid("start with 0"));
  EXPECT_THAT(make({0, 4}), IsInvalid("end at 4"));
  EXPECT_THAT(make({0, 9, 5}), IsInvalid("row 1: offsets decrease"));
}

}  // namespace
}  // namespace jagfeed
