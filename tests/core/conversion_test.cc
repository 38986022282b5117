#include "jagfeed/core/tensor/conversion.h"

#include "jagfeed/core/tensor/element.h"
#include "testing.h"

namespace jagfeed {
namespace {

using Kind = Arithmetic::Kind;

// Numbers near 0, and near each power of two.
uint64_t Edge(Random& random) {
  const uint64_t power =
      random.Between(0, 2) == 0 ? 0 : uint64_t{1} << random.Between(0, 63);
  return (random.Between(0, 1) == 0 ? power : -power) + random.Between(-3, 3);
}

template <typename T>
void ExpectExact(DType dtype, Kind kind, T x, auto y) {
  T expected = 0;
  const bool overflows =
      kind == Kind::kMultiply   ? __builtin_mul_overflow(x, y, &expected)
      : kind == Kind::kAdd      ? __builtin_add_overflow(x, y, &expected)
      : kind == Kind::kSubtract ? __builtin_sub_overflow(x, y, &expected)
                                : __builtin_sub_overflow(y, x, &expected);
  Conversion conversion(dtype);
  Must(conversion.Add(Arithmetic{kind, y}));
  T actual = 0;
  CopyingSink out(std::as_writable_bytes(std::span(&actual, 1)));
  const absl::Status status =
      WriteConverted(conversion, out, [&](ValueSink& sink) {
        sink.Write(AsBytes(std::array{x}));
        return absl::OkStatus();
      });
  ASSERT_EQ(status.ok(), !overflows) << +x << " and " << y;
  ASSERT_EQ(actual, overflows ? 0 : expected);
}

TEST(ConversionTest, IntegerArithmeticIsExactOrAnError) {
  Random random(0);
  for (int round = 0; round < 50'000 && !HasFailure(); ++round) {
    const auto dtype = static_cast<DType>(random.Between(2, 9));
    const auto kind = static_cast<Kind>(random.Between(0, 3));
    const uint64_t x = Edge(random);
    const uint64_t y = Edge(random);
    VisitElement(dtype, [&]<typename T>(T) {
      if constexpr (std::integral<T>) {
        ExpectExact(dtype, kind, static_cast<T>(x), y);
        ExpectExact(dtype, kind, static_cast<T>(x), static_cast<int64_t>(y));
      }
    });
  }
}

}  // namespace
}  // namespace jagfeed
