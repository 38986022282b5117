#include "columns.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "arrays.h"
#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed::python {
namespace {

// Reads one row.
class RowReader {
 public:
  explicit RowReader(RaggedBuilder& builder)
      : field_(builder.field()), builder_(builder) {}

  absl::Status AddRow(nb::handle row) {
    JAGFEED_RETURN_IF_ERROR(Visit(row, /*axis=*/0));
    JAGFEED_RETURN_IF_ERROR(Flush());
    // An empty list says nothing of the axes inside it.
    while (!rank_ && shape_.rank() < field_.shape.rank()) {
      shape_.Append(std::max<int64_t>(field_.shape[shape_.rank()], 0));
    }
    return builder_.EndRow(shape_);
  }

 private:
  absl::Status Visit(nb::handle item, int axis) {
    PyObject* const object = item.ptr();
    if (PyLong_Check(object) || PyFloat_Check(object)) {
      return ExpectRank(axis) ? AddNumber(item) : Jagged();
    }
    if (PyList_Check(object) || PyTuple_Check(object) ||
        PyRange_Check(object)) {
      if (axis >= kMaxRowRank) return InvalidArgument("it nests too deeply");
      if (PyList_Check(object) &&
          AddPlainIntegers(nb::borrow<nb::list>(item))) {
        const bool dense =
            ExpectSize(axis, PyList_GET_SIZE(object)) && ExpectRank(axis + 1);
        return dense ? absl::OkStatus() : Jagged();
      }
      const nb::tuple items(
          item);  // Code that runs meanwhile cannot change it.
      if (!ExpectSize(axis, static_cast<int64_t>(items.size())))
        return Jagged();

      for (const nb::handle inner : items) {
        JAGFEED_RETURN_IF_ERROR(Visit(inner, axis + 1));
      }
      return absl::OkStatus();
    }
    if (PyIndex_Check(object) && !nb::hasattr(item, "__dlpack__")) {
      return Visit(nb::int_(item), axis);  // Such as NumPy's integers.
    }
    if (!IsArray(item)) {
      return InvalidArgument(
          "expected a number, a list or an array, not ",
          nb::inst_name(item).c_str(),
          PyUnicode_Check(object) ? "; encode text to bytes" : "");
    }
    JAGFEED_ASSIGN_OR_RETURN(const Tensor tensor, FromArray(item));
    for (const int64_t size : tensor.shape) {
      if (!ExpectSize(axis++, size)) return Jagged();
    }
    if (!ExpectRank(axis)) return Jagged();
    JAGFEED_RETURN_IF_ERROR(Flush());
    return builder_.Add(tensor.dtype, tensor.buffer.span());
  }

  // The commonest list of all. False, having added nothing, for any other.
  bool AddPlainIntegers(const nb::list& items) {
    if (!floats_.empty() || items.empty()) return false;
    const size_t before = integers_.size();
    integers_.resize(before + items.size());
    for (int64_t* out = &integers_[before]; const nb::handle item : items) {
      int overflow = PyLong_CheckExact(item.ptr()) ? 0 : 1;
      if (overflow == 0)
        *out++ = PyLong_AsLongLongAndOverflow(item.ptr(), &overflow);
      if (overflow == 0) continue;
      integers_.resize(before);
      return false;
    }
    return true;
  }

  absl::Status AddNumber(nb::handle number) {
    if (PyFloat_Check(number.ptr())) {
      if (!integers_.empty()) JAGFEED_RETURN_IF_ERROR(Flush());
      floats_.push_back(PyFloat_AS_DOUBLE(number.ptr()));
      return absl::OkStatus();
    }
    int overflow = 0;
    const int64_t value = PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
    if (overflow == 0) {
      if (!floats_.empty()) JAGFEED_RETURN_IF_ERROR(Flush());
      integers_.push_back(value);
      return absl::OkStatus();
    }
    JAGFEED_RETURN_IF_ERROR(Flush());
    if (uint64_t large = 0; nb::try_cast(number, large)) {
      return builder_.Add(large);
    }
    return InvalidArgument("value ", nb::str(number).c_str(),
                           " does not fit 64 bits");
  }

  absl::Status Flush() {
    absl::Status status = builder_.Add(DType::kInt64, AsBytes(integers_));
    status.Update(builder_.Add(DType::kFloat64, AsBytes(floats_)));
    integers_.clear();
    floats_.clear();
    return status;
  }

  // The first list on an axis sets its size, and the first number the rank.
  bool ExpectSize(int axis, int64_t size) {
    if (axis == shape_.rank() && !rank_) shape_.Append(size);
    return axis < shape_.rank() && shape_[axis] == size;
  }
  bool ExpectRank(int rank) {
    rank_ = rank;
    return rank == shape_.rank();
  }
  static absl::Status Jagged() {
    return InvalidArgument(
        "its inner lists differ in shape, and a row must be a dense tensor");
  }

  const Field& field_;
  RaggedBuilder& builder_;
  Shape shape_;
  std::optional<int> rank_;
  // A run of numbers, to convert at once. At most one is not empty.
  std::vector<int64_t> integers_;
  std::vector<double> floats_;
};

}  // namespace

absl::StatusOr<Ragged> RaggedFromRows(const Field& field,
                                      const nb::list& rows) {
  RaggedBuilder builder(field);
  for (size_t row = 0; row < rows.size(); ++row) {
    const nb::object item = rows[row];
    JAGFEED_RETURN_IF_ERROR(Within(AddRow(item, builder), "row ", row));
  }
  return std::move(builder).Finish();
}

absl::Status AddRow(nb::handle row, RaggedBuilder& builder) {
  return RowReader(builder).AddRow(row);
}

}  // namespace jagfeed::python
