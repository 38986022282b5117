#include "jagfeed/core/store/snapshot.h"

#include <algorithm>

#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/base/parallel.h"

namespace jagfeed {
namespace {

// A fingerprint is the polynomial with the rows' checksums as coefficients,
// modulo a prime. So those of a dataset's parts combine into that of the whole.
constexpr int kPrimeBits = 61;
constexpr uint64_t kPrime = (uint64_t{1} << kPrimeBits) - 1;
constexpr uint64_t kBase = 0x1a6765656466616b;

// Precondition: `a` and `b` are below the prime.
uint64_t MultiplyAdd(uint64_t a, uint64_t b, uint64_t c) {
  const __uint128_t sum = __uint128_t{a} * b + c;
  // 2^61 is 1 modulo the prime.
  const auto folded =
      static_cast<uint64_t>((sum & kPrime) + (sum >> kPrimeBits));
  const uint64_t again = (folded & kPrime) + (folded >> kPrimeBits);
  return again >= kPrime ? again - kPrime : again;
}

// A row's checksum is a sum over its fields, whose order does not matter.
void AddChecksums(const Snapshot& snapshot, int64_t first_row,
                  std::span<uint64_t> sums) {
  for (size_t i = 0; i < snapshot.fields.size(); ++i) {
    const StoredField& field = snapshot.fields[i];
    const uint64_t key =
        Hash(AsBytes(ManifestLine(snapshot.manifest->schema[i])));
    for (int64_t row = first_row; uint64_t& sum : sums) {
      uint64_t hash = Mix(key, Hash(field.Values(row, row + 1)));
      for (int nth = 0; nth < field.varying_axes(); ++nth) {
        hash = Mix(hash, field.Extent(row, nth));
      }
      sum += hash;
      ++row;
    }
  }
}

}  // namespace

uint64_t Snapshot::Fingerprint() const {
  return Load<uint64_t>(fingerprints.get() + rows * sizeof(uint64_t));
}

int64_t Snapshot::StoredBytes() const {
  int64_t bytes = (rows + 1) * int64_t{sizeof(uint64_t)};
  for (const StoredField& field : fields) {
    bytes += field.ValueBytes(rows) + field.IndexBytes(rows);
  }
  return bytes;
}

uint64_t JoinFingerprints(uint64_t first, uint64_t second,
                          int64_t second_rows) {
  first %= kPrime;
  for (uint64_t power = kBase; second_rows > 0; second_rows /= 2) {
    if (second_rows % 2 == 1) first = MultiplyAdd(first, power, 0);
    power = MultiplyAdd(power, power, 0);
  }
  return MultiplyAdd(first, 1, second);
}

std::vector<uint64_t> ContinueFingerprints(const Snapshot& snapshot,
                                           int64_t end_row) {
  std::vector<uint64_t> words(end_row - snapshot.rows);
  int64_t bytes = std::ssize(words) * 64;  // A row costs as much as that.
  for (const StoredField& field : snapshot.fields) {
    bytes += std::ssize(field.Values(snapshot.rows, end_row));
  }
  const int64_t parts = std::min(std::ssize(words), 1 + bytes / (1 << 20));
  ParallelFor(parts, [&](int64_t part) {
    const int64_t first = std::ssize(words) * part / parts;
    const int64_t end = std::ssize(words) * (part + 1) / parts;
    AddChecksums(snapshot, snapshot.rows + first,
                 std::span(words).subspan(first, end - first));
    return absl::OkStatus();
  }).IgnoreError();

  uint64_t fingerprint = snapshot.Fingerprint();
  for (uint64_t& word : words) {
    word = fingerprint = MultiplyAdd(fingerprint, kBase, word);
  }
  return words;
}

}  // namespace jagfeed
