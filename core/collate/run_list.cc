#include "jagfeed/core/collate/run_list.h"

#include <algorithm>
#include <array>
#include <functional>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/prefetch.h"
#include "jagfeed/core/tensor/window_copier.h"

namespace jagfeed {
namespace {

// Each of a run's first two words has a tag above a count of bytes.
constexpr int kTagShift = 48;

int64_t Tagged(int64_t tag, int64_t bytes) { return tag << kTagShift | bytes; }
size_t TagOf(int64_t word) { return static_cast<uint64_t>(word) >> kTagShift; }
int64_t BytesOf(int64_t word) { return word & ((int64_t{1} << kTagShift) - 1); }

// The bytes from `low` to `high` that a walk touches, and how many it takes.
struct Reach {
  bool Add(const Loop& loop) {
    if (loop.count < 1 || loop.stride < -kSaturated) return false;
    const int64_t distance =
        SaturatingMultiply(loop.count - 1, std::abs(loop.stride));
    if (distance > kMaxRowBytes) return false;
    loop.stride < 0 ? low -= distance : high += distance;
    bytes = SaturatingMultiply(bytes, loop.count);
    return true;
  }

  int64_t low;
  int64_t high;
  int64_t bytes;
};

}  // namespace

void RunWriter::Write(Bytes run) {
  if (run.empty()) return;
  if (!std::exchange(ends_with_literal_, true)) {
    words_.insert(words_.end(), {std::ssize(literals_), 0});
  }
  words_.back() += std::ssize(run);
  literals_.insert(literals_.end(), run.begin(), run.end());
}

void RunWriter::Refer(const Walk& walk) {
  if (walk.run == 0) return;
  ends_with_literal_ = false;
  const auto start = [](const Region& region) { return region.bytes.data(); };
  const auto after =
      std::ranges::upper_bound(regions_, walk.from, std::less(), start);
  words_.push_back(
      Tagged(after - regions_.begin(), walk.from - start(after[-1])));
  words_.push_back(Tagged(std::ssize(walk.loops), walk.run));
  for (const Loop& loop : walk.loops) {
    words_.insert(words_.end(), {loop.count, loop.stride});
  }
}

void RunWriter::Flush(ValueSink& out) {
  if (words_.empty()) return;
  out.Write(AsBytes(std::array{std::ssize(words_), std::ssize(literals_)}));
  out.Write(AsBytes(words_));
  out.Write(literals_);
  words_.clear();
  literals_.clear();
  ends_with_literal_ = false;
}

void RunList::Reset(std::span<const Region> regions, int64_t element_bytes,
                    int64_t bytes) {
  regions_ = regions;
  element_bytes_ = element_bytes;
  bytes_ = bytes;
  runs_.clear();
  strided_.clear();
  loops_.clear();
  literals_.clear();
}

bool RunList::Add(std::span<const int64_t> words, const Buffer& literals) {
  if (literals.size() > 0) literals_.push_back(literals);
  const Region literal_region = {literals.span()};
  int64_t end = bytes_ - missing();
  int64_t all_bits = 0;  // A kernel faults on a misaligned element.
  while (words.size() >= 2) {
    const size_t number = TagOf(words[0]);
    const size_t loops = TagOf(words[1]);
    const int64_t offset = BytesOf(words[0]);
    const int64_t size = BytesOf(words[1]);
    if (number > regions_.size() || size == 0) return false;
    const Region& region = number == 0 ? literal_region : regions_[number - 1];
    words = words.subspan(2);
    all_bits |= offset | size;

    Reach reach = {offset, offset + size, size};
    int32_t strided = -1;
    if (loops > 0) {
      if (loops > kMaxRowRank || words.size() < 2 * loops) return false;
      strided = static_cast<int32_t>(strided_.size());
      strided_.push_back({size, loops_.size(), loops});
      for (size_t i = 0; i < loops; ++i, words = words.subspan(2)) {
        if (!reach.Add(loops_.emplace_back(Loop{words[0], words[1]})))
          return false;
        all_bits |= words[1];
      }
    }
    if (reach.low < 0 || reach.high > std::ssize(region.bytes) ||
        reach.bytes > bytes_ - end) {
      return false;
    }
    end += reach.bytes;
    runs_.push_back({region.bytes.data() + offset, reach.bytes, end, strided,
                     region.memory});
  }
  return words.empty() && all_bits % element_bytes_ == 0;
}

absl::Status RunList::Play(int64_t first, int64_t end, ValueSink& sink) const {
  WindowCopier copier(/*rank=*/0, element_bytes_, sink);
  const size_t ahead = RowsAhead(bytes_, std::ssize(runs_));
  size_t index =
      std::ranges::upper_bound(runs_, first, {}, &Run::end) - runs_.begin();
  size_t fetched = index + 1;
  for (int64_t at = first; at < end; at = runs_[index++].end) {
    for (; fetched < std::min(index + ahead, runs_.size()); ++fetched) {
      const Run& next = runs_[fetched];
      if (next.memory == Memory::kHost)
        PrefetchStart({next.from, static_cast<size_t>(next.size)});
    }
    const Run& run = runs_[index];
    if (run.strided < 0) [[likely]] {
      const Bytes part(run.from + run.size - (run.end - at),
                       std::min(run.end, end) - at);
      if (!strided_.empty()) copier.Flush();
      run.memory == Memory::kHost ? sink.Write(part)
                                  : sink.Refer({part.data(), std::ssize(part)});
      continue;
    }
    const auto [size, first_loop, loops] = strided_[run.strided];
    if (run.end - run.size != at || run.end > end) {
      return absl::InternalError("a strided run spans several rows");
    }
    const Walk walk = {run.from, size,
                       std::span(loops_).subspan(first_loop, loops)};
    if (run.memory == Memory::kHost) {
      copier.Copy(walk);
    } else {
      copier.Flush();
      sink.Refer(walk);
    }
  }
  copier.Flush();
  return absl::OkStatus();
}

}  // namespace jagfeed
