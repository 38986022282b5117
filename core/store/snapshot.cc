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

}  // namespace

Checksummer::Checksummer(const Schema& schema) {
  for (const Field& field : schema)
    keys_.push_back(Hash(AsBytes(ManifestLine(field))));
}

uint64_t Checksummer::Of(const Snapshot& snapshot, int64_t row) const {
  uint64_t sum = 0;  // So that the fields' order does not matter.
  for (size_t i = 0; i < keys_.size(); ++i) {
    const StoredField& field = snapshot.fields[i];
    uint64_t hash = Mix(keys_[i], Hash(field.Values(row, row + 1)));
    for (int nth = 0; nth < field.varying_axes(); ++nth)
      hash = Mix(hash, field.Extent(row, nth));
    sum += hash;
  }
  return sum;
}

uint64_t ExtendFingerprint(uint64_t fingerprint, uint64_t checksum) {
  return MultiplyAdd(fingerprint, kBase, checksum);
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
  const Checksummer checksummer(snapshot.manifest->schema);
  ParallelFor(parts, [&](int64_t part) {
    const int64_t first = std::ssize(words) * part / parts;
    const int64_t end = std::ssize(words) * (part + 1) / parts;
    for (int64_t i = first; i < end; ++i)
      words[i] = checksummer.Of(snapshot, snapshot.rows + i);
    return absl::OkStatus();
  }).IgnoreError();

  uint64_t fingerprint = snapshot.Fingerprint();
  for (uint64_t& word : words) {
    word = fingerprint = ExtendFingerprint(fingerprint, word);
  }
  return words;
}

}  // namespace jagfeed
