#ifndef JAGFEED_CORE_TENSOR_SHAPE_H_
#define JAGFEED_CORE_TENSOR_SHAPE_H_

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace jagfeed {

// The size of an axis that differs from row to row.
inline constexpr int64_t kVaries = -1;

// The sizes of a tensor's axes. A value type that allocates only at high rank.
//
// Where a shape has varying axes, a row's sizes on just those axes are called
// its *extents*: an image of shape (480,640,3) in a field of shape (-1,-1,3)
// has the extents 480 and 640.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<int64_t> sizes) : sizes_(sizes) {}
  explicit Shape(std::span<const int64_t> sizes)
      : sizes_(sizes.begin(), sizes.end()) {}

  // Reads what ToString writes, with any spaces.
  static absl::StatusOr<Shape> Parse(absl::string_view text);
  // "(2,3)", "(5,)" or "()".
  std::string ToString() const;

  int rank() const { return static_cast<int>(sizes_.size()); }
  int64_t operator[](int axis) const { return sizes_.data()[axis]; }
  int64_t& operator[](int axis) { return sizes_.data()[axis]; }
  const int64_t* begin() const { return sizes_.data(); }
  const int64_t* end() const { return sizes_.data() + sizes_.size(); }

  // The number of axes that vary, and so of extents for each row.
  int varying_axes() const;

  // An error if an axis varies or the count overflows.
  absl::StatusOr<int64_t> ElementCount() const;

  // The elements in a *cell*: the product of the fixed axes, saturating. A row
  // has as many cells as the product of its extents.
  int64_t CellElements() const;

  // Whether `other` has this rank, and this size on each fixed axis.
  bool Admits(const Shape& other) const;

  // This shape with `extents`, in order, on its varying axes.
  Shape WithExtents(const int64_t* extents) const;
  // The same for many rows: fills `sizes` with their shapes, one after another.
  void Expand(std::span<const int64_t> extents, std::span<int64_t> sizes) const;
  Shape WithFirstAxis(int64_t size) const;
  // Precondition: rank() > 0.
  Shape WithoutFirstAxis() const {
    return Shape(std::span(begin() + 1, end()));
  }

  void Append(int64_t size) { sizes_.push_back(size); }

  friend bool operator==(const Shape&, const Shape&) = default;

 private:
  absl::InlinedVector<int64_t, 6> sizes_;
};

// The cells in a row that has these extents.
inline int64_t CellCount(std::span<const int64_t> extents) {
  int64_t cells = 1;
  for (const int64_t extent : extents) cells *= extent;
  return cells;
}

}  // namespace jagfeed

#endif  // JAGFEED_CORE_TENSOR_SHAPE_H_
