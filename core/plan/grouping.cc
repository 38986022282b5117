#include "jagfeed/core/plan/grouping.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "jagfeed/core/base/caller.h"
#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/parallel.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/plan/epoch_plan.h"

namespace jagfeed {
namespace {

// Rows are sorted or fitted within windows of the shuffled order. This many
// give close matches, and still fit a large cache.
constexpr int64_t kWindowRows = 1 << 19;

// The view's rows in shuffled order, each checked against the rules.
absl::Status Measure(const ResolvedView& view, const Rules& rules,
                     const Cursor& epoch, std::span<Item> items) {
  constexpr int64_t kPartRows = 64 * kBlockRows;
  const std::optional<Permutation> shuffle = ShuffleOf(epoch, view.rows());
  return ParallelFor(CeilDivide(view.rows(), kPartRows), [&](int64_t part) {
    const int64_t end = std::min(view.rows(), (part + 1) * kPartRows);
    std::vector<int64_t> positions;
    std::vector<int64_t> rows;
    for (int64_t first = part * kPartRows; first < end; first += kBlockRows) {
      JAGFEED_RETURN_IF_ERROR(CheckCallerPresent());
      positions.resize(std::min(kBlockRows, end - first));
      std::iota(positions.begin(), positions.end(), first);
      if (shuffle) shuffle->Apply(positions);
      view.FindRows(rows = positions);
      const std::vector<int64_t> lengths = rules.lengths.Of(rows);
      JAGFEED_RETURN_IF_ERROR(rules.CheckRows(rows, lengths));
      for (size_t i = 0; i < rows.size(); ++i) {
        items[first + i] = {static_cast<uint32_t>(positions[i]),
                            static_cast<uint32_t>(lengths[i])};
      }
    }
    return absl::OkStatus();
  });
}

// Calls work(index, its first item, its items) for `count` equal windows. It
// skips the rest once the caller has gone, which Grouping::Create then reports.
void ForEachWindow(std::span<Item> items, int64_t count, auto work) {
  ParallelFor(count, [&](int64_t index) {
    const int64_t first = std::ssize(items) * index / count;
    const int64_t end = std::ssize(items) * (index + 1) / count;
    work(index, first, items.subspan(first, end - first));
    return CheckCallerPresent();
  }).IgnoreError();
}

std::vector<Group> CutInOrder(std::span<const Item> items, const Rules& rules) {
  std::vector<Group> groups;
  int64_t tokens = 0;
  int64_t longest = 0;
  for (uint32_t i = 0; i < items.size(); ++i) {
    if (i % kWindowRows == 0 && !CheckCallerPresent().ok()) break;
    const int64_t length = items[i].length;
    tokens += length;
    longest = std::max(longest, length);
    if (groups.empty() ||
        !rules.Fits(groups.back().size + 1, tokens, longest)) {
      groups.push_back({i, 0});
      tokens = longest = length;
    }
    ++groups.back().size;
  }
  return groups;
}

// Shuffles runs of `run` groups. The last, which may be short, stays last.
void ShuffleRuns(std::span<Group> groups, int64_t run, uint64_t key) {
  for (int64_t i = CeilDivide(std::ssize(groups), run) - 2; i > 0; --i) {
    const auto other = static_cast<int64_t>(Mix(key, i) % (i + 1));
    if (other == i) continue;
    std::ranges::swap_ranges(groups.subspan(i * run, run),
                             groups.subspan(other * run, run));
  }
}

std::vector<Group> Bucket(std::span<Item> items, const Rules& rules,
                          const Cursor& epoch) {
  const uint64_t key = Mix(epoch.Key(), 1);
  // With one window, the same rows would meet in every epoch. Many ranks need
  // large ones, or a step would span many lengths.
  const int64_t size = std::max(kWindowRows, epoch.world_size << 13);
  const int64_t windows = std::max<int64_t>(CeilDivide(std::ssize(items), size),
                                            epoch.shuffle ? 2 : 1);
  ForEachWindow(items, windows,
                [key](int64_t index, int64_t, std::span<Item> window) {
                  SortByLength(window);
                  // Up and down by turns, so that lengths match where windows
                  // meet.
                  if ((index + key) % 2 == 1) std::ranges::reverse(window);
                });
  std::vector<Group> groups = CutInOrder(items, rules);
  // A step's batches stay together, so its ranks get similar lengths.
  ShuffleRuns(groups, epoch.world_size, key);
  return groups;
}

std::vector<Group> BestFit(std::span<Item> items, const Rules& rules,
                           const Cursor& epoch) {
  std::vector<std::vector<Group>> found(
      CeilDivide(std::ssize(items), kWindowRows));
  ForEachWindow(items, std::ssize(found),
                [&](int64_t index, int64_t first, std::span<Item> window) {
                  found[index] = FillByBestFit(window, rules);
                  for (Group& group : found[index]) group.first += first;
                  // Fitting uses up some lengths before others.
                  ShuffleRuns(found[index], 1, Mix(epoch.Key(), 2 + index));
                });
  size_t count = 0;
  for (const std::vector<Group>& some : found) count += some.size();
  std::vector<Group> groups;
  groups.reserve(count);
  for (const std::vector<Group>& some : found) {
    groups.insert(groups.end(), some.begin(), some.end());
  }
  return groups;
}

}  // namespace

absl::StatusOr<Grouping> Grouping::Create(const ResolvedView& view,
                                          const Rules& rules,
                                          const Cursor& epoch) {
  JAGFEED_ASSIGN_OR_RETURN(const Buffer buffer,
                           Buffer::Allocate(view.rows() * sizeof(Item)));
  const std::span<Item> items = buffer.span<Item>();
  JAGFEED_RETURN_IF_ERROR(Measure(view, rules, epoch, items));
  Grouping grouping = {buffer, {}};
  switch (rules.strategy) {
    case Rules::Strategy::kBucket:
      grouping.groups = Bucket(items, rules, epoch);
      break;
    case Rules::Strategy::kBestFit:
      grouping.groups = BestFit(items, rules, epoch);
      break;
    default: grouping.groups = CutInOrder(items, rules);
  }
  JAGFEED_RETURN_IF_ERROR(CheckCallerPresent());
  return grouping;
}

void SortByLength(std::span<Item> items) {
  // A counting sort on each digit, which for most data means just one.
  constexpr int kBits = 11;
  constexpr uint32_t kDigits = 1 << kBits;
  uint64_t any_bits = 0;
  for (const Item& item : items) any_bits |= item.length;
  std::vector<Item> unsorted;
  for (int shift = 0; (any_bits >> shift) != 0; shift += kBits) {
    unsorted.assign(items.begin(), items.end());
    const auto digit = [shift](Item item) {
      return (item.length >> shift) % kDigits;
    };
    std::array<uint32_t, kDigits> next = {};
    for (const Item item : unsorted) ++next[digit(item)];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), 0U);
    for (const Item item : unsorted) items[next[digit(item)]++] = item;
  }
}

}  // namespace jagfeed
