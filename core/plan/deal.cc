#include "jagfeed/core/plan/deal.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <tuple>

namespace jagfeed {
namespace {

int64_t TokensIn(Dealer::Run run) {
  int64_t tokens = 0;
  for (const Item& item : run) tokens += item.length;
  return tokens;
}

}  // namespace

std::span<const Dealer::Hand> Dealer::Deal(std::vector<Run>& groups) {
  SplitUntilEnough(groups);
  const int64_t ranks = std::ssize(hands_);
  const auto [share, extra] = std::div(std::ssize(groups), ranks);
  auto next = groups.begin();
  for (int64_t rank = 0; rank < ranks; ++rank) {
    Hand& hand = hands_[rank];
    hand.runs.assign(next, next + share + (rank < extra ? 1 : 0));
    next += std::ssize(hand.runs);
    hand.tokens = 0;
    for (const Run run : hand.runs) hand.tokens += TokensIn(run);
  }

  // Most steps of a well-filled epoch are even already.
  const auto [lightest, heaviest] =
      std::ranges::minmax_element(hands_, {}, &Hand::tokens);
  if (!rules_.balances() ||
      heaviest->tokens - lightest->tokens <= heaviest->tokens / 1000) {
    return hands_;
  }
  if (rules_.layout == Layout::kPacked) {
    Rebalance(groups, CeilDivide(std::ssize(groups), ranks));
    return hands_;
  }
  std::vector<Run> rows;
  for (const Run group : groups) {
    for (const Item& item : group) rows.emplace_back(&item, 1);
  }
  Rebalance(rows, rules_.most_rows);
  return hands_;
}

void Dealer::SplitUntilEnough(std::vector<Run>& groups) const {
  // Each round halves the largest groups, and keeps the order.
  while (groups.size() < hands_.size()) {
    const size_t largest = std::ranges::max(groups, {}, &Run::size).size();
    if (largest == 1) return;
    size_t missing = hands_.size() - groups.size();
    std::vector<Run> split;
    for (Run group : groups) {
      if (missing > 0 && 2 * group.size() > largest && group.size() > 1) {
        split.push_back(group.first(group.size() / 2));
        group = group.subspan(group.size() / 2);
        --missing;
      }
      split.push_back(group);
    }
    groups = std::move(split);
  }
}

void Dealer::Rebalance(std::span<const Run> runs, int64_t most) {
  // The longest run first, each to the lightest hand. Ties go by index, so that
  // no library's sort or heap decides anything.
  std::vector<std::pair<int64_t, size_t>> by_length;
  by_length.reserve(runs.size());
  for (const Run run : runs)
    by_length.emplace_back(-TokensIn(run), by_length.size());
  std::ranges::sort(by_length);

  using Load = std::tuple<int64_t, int64_t, size_t>;  // Tokens, runs, rank.
  std::priority_queue<Load, std::vector<Load>, std::greater<>> open;
  for (size_t rank = 0; rank < hands_.size(); ++rank) open.emplace(0, 0, rank);
  const int64_t to_beat =
      std::ranges::max_element(hands_, {}, &Hand::tokens)->tokens;
  std::vector<size_t> ranks(runs.size());
  for (const auto& [negated, index] : by_length) {
    const auto [tokens, count, rank] = open.top();
    open.pop();
    if (tokens - negated >= to_beat) return;
    ranks[index] = rank;
    if (count + 1 < most) open.emplace(tokens - negated, count + 1, rank);
  }

  for (Hand& hand : hands_) hand = {};
  for (size_t index = 0; index < runs.size(); ++index) {
    hands_[ranks[index]].runs.push_back(runs[index]);
    hands_[ranks[index]].tokens += TokensIn(runs[index]);
  }
}

}  // namespace jagfeed
