#include "jagfeed/core/tensor/shape.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed {

absl::StatusOr<Shape> Shape::Parse(absl::string_view text) {
  const auto malformed = [text] {
    return InvalidArgument(Quoted(text),
                           " is not a shape such as (2,3), (-1,) or ()");
  };
  absl::string_view inside = absl::StripAsciiWhitespace(text);
  if (!absl::ConsumePrefix(&inside, "(") ||
      !absl::ConsumeSuffix(&inside, ")")) {
    return malformed();
  }
  std::vector<absl::string_view> entries = absl::StrSplit(inside, ',');
  if (absl::StripAsciiWhitespace(entries.back()).empty()) entries.pop_back();
  Shape shape;
  for (const absl::string_view entry : entries) {
    int64_t size = 0;
    if (!absl::SimpleAtoi(entry, &size) || size < kVaries) return malformed();
    shape.Append(size);
  }
  return shape;
}

std::string Shape::ToString() const {
  return absl::StrCat("(", absl::StrJoin(sizes_, ","),
                      rank() == 1 ? ",)" : ")");
}

int Shape::varying_axes() const {
  return static_cast<int>(std::ranges::count(*this, kVaries));
}

absl::StatusOr<int64_t> Shape::ElementCount() const {
  if (std::ranges::any_of(*this, [](int64_t size) { return size < 0; })) {
    return InvalidArgument("shape ", ToString(), " has no fixed size");
  }
  const int64_t count = CellElements();
  if (count == kSaturated) {
    return InvalidArgument("the size of shape ", ToString(), " overflows");
  }
  return count;
}

int64_t Shape::CellElements() const {
  int64_t count = 1;
  for (const int64_t size : *this) {
    if (size >= 0) count = SaturatingMultiply(count, size);
  }
  return count;
}

bool Shape::Admits(const Shape& other) const {
  return std::ranges::equal(*this, other, [](int64_t ours, int64_t theirs) {
    return ours == kVaries || ours == theirs;
  });
}

Shape Shape::WithExtents(const int64_t* extents) const {
  Shape shape = *this;
  for (int64_t& size : shape.sizes_) {
    if (size == kVaries) size = *extents++;
  }
  return shape;
}

void Shape::Expand(std::span<const int64_t> extents,
                   std::span<int64_t> sizes) const {
  auto extent = extents.begin();
  for (auto out = sizes.begin(); out != sizes.end();) {
    for (const int64_t size : *this)
      *out++ = size == kVaries ? *extent++ : size;
  }
}

Shape Shape::WithFirstAxis(int64_t size) const {
  Shape shape = {size};
  shape.sizes_.insert(shape.sizes_.end(), begin(), end());
  return shape;
}

}  // namespace jagfeed
