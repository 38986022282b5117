#include "jagfeed/core/store/verifier.h"

#include <algorithm>
#include <utility>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/parallel.h"
#include "jagfeed/core/base/prefetch.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed {
namespace {

// Whether the rows follow one another, within the limits and the file.
bool IsSound(const Field& field, const StoredField& stored, int64_t first,
             int64_t end, int64_t all_cells) {
  const int axes = stored.varying_axes();
  const int64_t least_bytes = BoundingBytes(field.dtype, field.shape);
  for (int64_t row = first; row < end && axes > 0; ++row) {
    const int64_t before = stored.CellsBefore(row);
    const int64_t after = stored.CellsBefore(row + 1);
    if (before < 0 || after < before || after > all_cells) return false;
    int64_t cells = 1;
    int64_t bytes = least_bytes;
    for (int nth = 0; nth < axes; ++nth) {
      const int64_t extent = stored.Extent(row, nth);
      bytes = SaturatingMultiply(bytes, std::max<int64_t>(extent, 1));
      if (extent < 0 || bytes > kMaxRowBytes) return false;
      cells *= extent;
    }
    if (cells != after - before) return false;
  }
  return stored.CellsBefore(0) == 0;
}

}  // namespace

uint64_t IndexSum(const Snapshot& snapshot, int64_t first, int64_t end) {
  uint64_t sum = 0;
  const auto add = [&](uint64_t file, const int64_t* words, int64_t stride) {
    for (int64_t at = first * stride + 1; at <= end * stride; ++at) {
      sum += (Mix(file, at) | 1) * words[at];
    }
  };
  add(0, reinterpret_cast<const int64_t*>(snapshot.fingerprints.get()), 1);
  for (size_t i = 0; i < snapshot.fields.size(); ++i) {
    add(i + 1, snapshot.fields[i].Entry(0), snapshot.fields[i].stride());
  }
  return sum;
}

Verifier::Verifier(Snapshot opened, uint32_t index_check)
    : opened_(std::move(opened)),
      index_check_(index_check),
      checksummer_(opened_.manifest->schema),
      unchecked_(opened_.rows) {}

absl::StatusOr<uint64_t> Verifier::CheckIndex() {
  std::call_once(scanned_, [this] {
    index_sum_ = ScanIndex();
    checked_ = decltype(checked_)(CeilDivide(opened_.rows, 64));
  });
  return index_sum_;
}

absl::StatusOr<uint64_t> Verifier::ScanIndex() const {
  constexpr int64_t kPartRows = 1 << 18;
  std::atomic<uint64_t> sum = 0;
  JAGFEED_RETURN_IF_ERROR(
      ParallelFor(opened_.rows / kPartRows + 1, [&](int64_t part) {
        const int64_t first = part * kPartRows;
        const int64_t end = std::min(first + kPartRows, opened_.rows);
        for (size_t i = 0; i < opened_.fields.size(); ++i) {
          const StoredField& stored = opened_.fields[i];
          if (!IsSound(opened_.manifest->schema[i], stored, first, end,
                       stored.CellsBefore(opened_.rows))) {
            return DataLoss("file ", i, ".index is damaged");
          }
        }
        sum += IndexSum(opened_, first, end);
        return absl::OkStatus();
      }));
  if (opened_.FingerprintAt(0) != 0 ||
      (index_check_ != 0 && index_check_ != IndexCheck(sum))) {
    return DataLoss("an index, or the file of checksums, is damaged");
  }
  return sum.load();
}

bool Verifier::Trusts(int64_t row) const {
  return row >= opened_.rows ||
         (checked_[row / 64].load(std::memory_order_relaxed) >> row % 64) % 2 ==
             1;
}

int64_t Verifier::PageIn(std::span<const int64_t> rows) const {
  if (unchecked_ == 0 || opened_.fields.size() == 1) return 0;
  std::vector<int64_t> untrusted(rows.begin(), rows.end());
  std::erase_if(untrusted, [this](int64_t row) { return Trusts(row); });
  int64_t bytes = 0;
  for (const StoredField& field : opened_.fields)
    bytes += field.PageIn(untrusted);
  return bytes;
}

absl::Status Verifier::CheckRows(std::span<const int64_t> rows) {
  for (size_t i = 0; i < rows.size() && unchecked_ > 0; ++i) {
    const int64_t row = rows[i];
    if (Trusts(row)) continue;
    if (i + kRowsAhead < rows.size() && !Trusts(rows[i + kRowsAhead])) {
      const int64_t later = rows[i + kRowsAhead];
      __builtin_prefetch(opened_.fingerprints.get() + later * sizeof(uint64_t));
      for (const StoredField& field : opened_.fields)
        PrefetchStart(field.Values(later, later + 1));
    }
    if (ExtendFingerprint(opened_.FingerprintAt(row),
                          checksummer_.Of(opened_, row)) !=
        opened_.FingerprintAt(row + 1)) {
      return DataLoss("stored row ", row,
                      " is damaged: it does not match its checksum");
    }
    const uint64_t bit = uint64_t{1} << row % 64;
    if ((checked_[row / 64].fetch_or(bit) & bit) == 0) --unchecked_;
  }
  return absl::OkStatus();
}

}  // namespace jagfeed
