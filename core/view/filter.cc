#include "jagfeed/core/view/filter.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numeric>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/parallel.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/base/vectorized.h"
#include "jagfeed/core/view/sources.h"

namespace jagfeed {
namespace {

constexpr int64_t kRunRows = 1 << 16;

JAGFEED_VECTORIZED uint32_t CountKept(std::span<const uint8_t> flags) {
  uint32_t count = 0;
  for (const uint8_t flag : flags) count += flag;
  return count;
}

// For each byte, the places of its set bits, in order.
constexpr auto kSetBits = [] {
  std::array<std::array<uint16_t, 8>, 256> table = {};
  for (int byte = 0; byte < 256; ++byte) {
    for (int bit = 0, count = 0; bit < 8; ++bit) {
      if ((byte >> bit) & 1) table[byte][count++] = bit;
    }
  }
  return table;
}();

// Always writes, and steps on only past what is kept: a branch on each flag
// would be mispredicted. `out` has room for just the flags that are set.
JAGFEED_VECTORIZED void ListKept(const std::byte* flags,
                                 std::span<uint16_t> out) {
  size_t at = 0;
  size_t count = 0;
  for (; count + 8 <= out.size(); at += 8) {
    // The product gathers the low bit of each of eight bytes in its top byte.
    const uint64_t byte = Load<uint64_t>(flags + at) * 0x0102040810204080 >> 56;
    std::array<uint16_t, 8> places = kSetBits[byte];
    for (uint16_t& place : places) place += at;
    std::memcpy(&out[count], places.data(), sizeof places);
    count += std::popcount(byte);
  }
  for (; count < out.size(); count += static_cast<size_t>(flags[at++])) {
    out[count] = at;
  }
}

}  // namespace

// Two passes, so that the list has just the size it needs, and threads can fill
// their own parts of it.
absl::StatusOr<KeptPositions> KeptPositions::Find(
    const ResolvedView& view, const FieldSource& condition) {
  JAGFEED_RETURN_IF_ERROR(CheckCondition(condition));
  if (condition.is_random()) {
    return InvalidArgument(
        "a filter may not read the values of a random crop: its rows would "
        "change with each epoch");
  }
  JAGFEED_ASSIGN_OR_RETURN(const Buffer flags, Buffer::Allocate(view.rows()));
  const int64_t runs = CeilDivide(view.rows(), kRunRows);
  KeptPositions kept;
  std::vector<int64_t>& starts = kept.starts_;
  starts.resize(runs + 1);

  JAGFEED_RETURN_IF_ERROR(ParallelFor(runs, [&](int64_t run) {
    const int64_t first = run * kRunRows;
    const int64_t count = std::min(kRunRows, view.rows() - first);
    CopyingSink sink(flags.span().subspan(first, count));
    JAGFEED_RETURN_IF_ERROR(
        view.ForEachBlock(first, first + count, [&](RowIds rows) {
          if (condition.needs_check())
            JAGFEED_RETURN_IF_ERROR(condition.Check(rows));
          return condition.Read(rows, sink);
        }));
    starts[run + 1] = CountKept(flags.span<uint8_t>().subspan(first, count));
    return absl::OkStatus();
  }));
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  JAGFEED_ASSIGN_OR_RETURN(kept.low_bits_,
                           Buffer::Allocate(kept.size() * sizeof(uint16_t)));
  JAGFEED_RETURN_IF_ERROR(ParallelFor(runs, [&](int64_t run) {
    ListKept(flags.data() + run * kRunRows,
             kept.low_bits_.span<uint16_t>().subspan(
                 starts[run], starts[run + 1] - starts[run]));
    return absl::OkStatus();
  }));
  return kept;
}

void KeptPositions::Apply(std::span<int64_t> indices) const {
  const std::span<const uint16_t> low_bits = low_bits_.span<uint16_t>();
  for (int64_t& index : indices) {
    index = LastNotAbove(starts_, index) * kRunRows + low_bits[index];
  }
}

}  // namespace jagfeed
