#include <vector>

#include "jagfeed/core/plan/grouping.h"

namespace jagfeed {
namespace {

// The items that no group has yet, on a shelf for each length. Items leave a
// shelf in their original order, whether they are taken by turn or by length.
class Stock {
 public:
  explicit Stock(std::span<const Item> items)
      : items_(items.begin(), items.end()),
        sorted_(items.size()),
        shelf_of_(items.size()) {
    for (uint32_t i = 0; i < items.size(); ++i)
      sorted_[i] = {i, items[i].length};
    SortByLength(sorted_);
    // Shelf 0 is always empty, and ends every search.
    lengths_ = {-1};
    shelves_ = {{}};
    for (uint32_t at = 0; at < sorted_.size(); ++at) {
      if (sorted_[at].length != lengths_.back()) {
        lengths_.push_back(sorted_[at].length);
        shelves_.push_back({at, at, static_cast<uint32_t>(shelves_.size())});
      }
      ++shelves_.back().end;
      shelf_of_[sorted_[at].position] = shelves_.size() - 1;
    }
  }

  int64_t longest() const { return lengths_.back(); }
  int64_t length(uint32_t shelf) const { return lengths_[shelf]; }

  // The shelf of the earliest item that is left, or 0.
  uint32_t NextInTurn() {
    for (; turn_ < items_.size(); ++turn_) {
      const Shelf& shelf = shelves_[shelf_of_[turn_]];
      if (shelf.next < shelf.end && sorted_[shelf.next].position == turn_) {
        return shelf_of_[turn_];
      }
    }
    return 0;
  }

  // The shelf of the longest item that is left and fits `room`, or 0.
  uint32_t BestFor(int64_t room) {
    return Stocked(LastNotAbove(lengths_, room));
  }

  // The same, unless that leaves a gap which two items would not: then one of
  // those. Looking from the middle spares the shortest, which alone can close
  // the gaps beside the longest.
  uint32_t BestTowards(int64_t room) {
    constexpr int kTries = 32;
    const uint32_t best = BestFor(room);
    if (lengths_[best] == room) return best;
    uint32_t half = BestFor((room - 1) / 2);
    for (int i = 0; i < kTries && lengths_[half] > 0; ++i) {
      const int64_t rest = room - lengths_[half];
      if (rest > lengths_[best]) break;
      if (lengths_[BestFor(rest)] == rest) return half;
      half = Stocked(half - 1);
    }
    return best;
  }

  Item Take(uint32_t from) {
    Shelf& shelf = shelves_[from];
    if (shelf.next + 1 == shelf.end) shelf.stocked = from - 1;
    return items_[sorted_[shelf.next++].position];
  }

 private:
  struct Shelf {
    uint32_t next = 0;  // In sorted_.
    uint32_t end = 0;
    uint32_t stocked = 0;  // Itself, or once it is empty, a shorter one.
  };

  // This shelf, or the next shorter one that is not empty.
  uint32_t Stocked(uint32_t shelf) {
    // Halves the path as it goes, as in a union-find.
    while (shelves_[shelf].stocked != shelf) {
      shelf = shelves_[shelf].stocked =
          shelves_[shelves_[shelf].stocked].stocked;
    }
    return shelf;
  }

  const std::vector<Item> items_;
  std::vector<Item> sorted_;  // With indices in items_ for positions.
  std::vector<uint32_t> shelf_of_;
  std::vector<int64_t> lengths_;
  std::vector<Shelf> shelves_;
  uint32_t turn_ = 0;
};

}  // namespace

// A group takes items in turn while any would fit, and only closes its last gap
// by length. Taking the longest first throughout would fill no better, and
// would make groups of a single length.
std::vector<Group> FillByBestFit(std::span<Item> items, const Rules& rules) {
  Stock stock(items);
  std::vector<Group> groups;
  for (uint32_t done = 0; done < items.size();) {
    const uint32_t first = done;
    for (int64_t room = rules.most_tokens; done - first < rules.most_rows;) {
      uint32_t shelf = stock.NextInTurn();
      if (shelf == 0) break;
      if (room < rules.most_tokens && room <= stock.longest() &&
          stock.length(shelf) > 0) {
        shelf = room == 0 ? 0 : stock.BestTowards(room);
        // Empty rows wait for their turn, or the first group would get them
        // all.
        if (stock.length(shelf) <= 0) break;
      }
      room -= stock.length(shelf);
      items[done++] = stock.Take(shelf);
    }
    groups.push_back({first, done - first});
  }
  return groups;
}

}  // namespace jagfeed
