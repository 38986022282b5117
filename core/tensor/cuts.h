#ifndef JAGFEED_CORE_TENSOR_CUTS_H_
#define JAGFEED_CORE_TENSOR_CUTS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "jagfeed/core/tensor/subscript.h"

namespace jagfeed {

// For rows that were joined from several documents: the places on each row's
// first axis, after its start and before its end, where a document begins.
class Cuts {
 public:
  int64_t rows() const { return std::ssize(ends_); }
  // In order. Rows past those that were added have none.
  std::span<const int64_t> Of(int64_t row) const {
    if (row >= rows()) return {};
    const int64_t first = row == 0 ? 0 : ends_[row - 1];
    return std::span(places_).subspan(first, ends_[row] - first);
  }

  // These build the rows in order. A cut may not precede the row's last one.
  void Add(int64_t place) {
    const bool first =
        std::ssize(places_) == (ends_.empty() ? 0 : ends_.back());
    if (first || place != places_.back()) places_.push_back(place);
  }
  // Adds those of `cuts` that fall within `range`, as they lie in a row that
  // has `offset` steps and then that range.
  void AddWithin(std::span<const int64_t> cuts, AxisRange range,
                 int64_t offset = 0) {
    const bool forward = range.step > 0;
    for (size_t i = 0; i < cuts.size(); ++i) {
      const int64_t distance = forward
                                   ? cuts[i] - range.start - 1
                                   : range.start - cuts[cuts.size() - 1 - i];
      const int64_t place = distance / (forward ? range.step : -range.step) + 1;
      if (distance >= 0 && place < range.count) Add(offset + place);
    }
  }
  void EndRow() { ends_.push_back(std::ssize(places_)); }

 private:
  std::vector<int64_t> ends_;
  std::vector<int64_t> places_;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_TENSOR_CUTS_H_
