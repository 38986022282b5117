// What the C++ tests share.

#ifndef JAGFEED_TESTS_TESTING_H_
#define JAGFEED_TESTS_TESTING_H_

#include <cstdint>
#include <filesystem>
#include <ostream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/tensor/ragged.h"

namespace jagfeed {

using Lists = std::vector<std::vector<int64_t>>;

inline void PrintTo(const Shape& shape, std::ostream* out) {
  *out << shape.ToString();
}

// These fail the test on an error.
inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}
template <typename T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

MATCHER_P2(Fails, code, text, "") {
  const absl::Status status = StatusOf(arg);
  *result_listener << status.ToString();
  return status.code() == code &&
         std::string(status.message()).find(text) != std::string::npos;
}
inline auto IsInvalid(const std::string& text) {
  return Fails(absl::StatusCode::kInvalidArgument, text);
}

// The elements of a tensor of integers, widened.
inline std::vector<int64_t> Flat(DType dtype, Bytes bytes) {
  std::vector<int64_t> flat(bytes.size() / SizeOf(dtype));
  Must(Cast(dtype, bytes.data(), std::ssize(flat), DType::kInt64,
            reinterpret_cast<std::byte*>(flat.data())));
  return flat;
}
inline std::vector<int64_t> Flat(const Tensor& tensor) {
  return Flat(tensor.dtype, tensor.buffer.span());
}

// One-dimensional rows.
inline Ragged MakeRagged(const Lists& rows, DType dtype = DType::kInt32) {
  RaggedBuilder builder({"", dtype, {kVaries}});
  for (const std::vector<int64_t>& row : rows) {
    Must(builder.Add(DType::kInt64, AsBytes(row)));
    Must(builder.EndRow({std::ssize(row)}));
  }
  return std::move(builder).Finish();
}

// The same numbers in every build.
class Random {
 public:
  explicit Random(uint64_t seed) : key_(Mix(seed, 0)) {}

  uint64_t Bits() { return Mix(key_, count_++); }

  // In [low, high].
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(Bits() % (high - low + 1));
  }

  Lists MakeLists(int64_t count, int64_t longest) {
    Lists rows(count);
    for (std::vector<int64_t>& row : rows) {
      row.resize(Between(0, longest));
      for (int64_t& value : row) value = Between(1, 100);
    }
    return rows;
  }

 private:
  uint64_t key_;
  uint64_t count_ = 0;
};

class TemporaryFolder {
 public:
  TemporaryFolder() { std::filesystem::create_directory(path_); }
  ~TemporaryFolder() { std::filesystem::remove_all(path_); }

  const std::filesystem::path& path() const { return path_; }

 private:
  const std::filesystem::path path_ =
      std::filesystem::path(testing::TempDir()) / RandomId();
};

}  // namespace jagfeed

#endif  // JAGFEED_TESTS_TESTING_H_
