#include "jagfeed/core/tensor/subscript.h"

#include <array>
#include <bit>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed {
namespace {

using Kind = Index::Kind;

absl::Status CheckLength(size_t entries) {
  if (entries <= kMaxSubscriptEntries) return absl::OkStatus();
  return InvalidArgument("a subscript may have ", kMaxSubscriptEntries,
                         " entries, not ", entries);
}

std::optional<Index> ParseIndex(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (text == "...") return Index{Kind::kEllipsis};
  if (text == "None") return Index{Kind::kNewAxis};
  const std::vector<absl::string_view> parts = absl::StrSplit(text, ':');
  std::array<std::optional<int64_t>, 3> numbers;
  if (text.empty() || parts.size() > numbers.size()) return std::nullopt;
  for (size_t i = 0; i < parts.size(); ++i) {
    const absl::string_view part = absl::StripAsciiWhitespace(parts[i]);
    if (part.empty() || part == "None") continue;
    if (!absl::SimpleAtoi(part, &numbers[i].emplace())) return std::nullopt;
  }
  if (parts.size() == 1) return Index{Kind::kAt, numbers[0]};
  return Index::Range(numbers[0], numbers[1], numbers[2].value_or(1));
}

absl::Status CheckEntry(const Index& index) {
  if (index.step == 0) return InvalidArgument("a stride may not be 0");
  if (index.kind != Kind::kSpan) return absl::OkStatus();
  const int64_t begin = index.begin.value_or(0);
  if (begin < 0) return InvalidArgument("begin is negative: ", begin);
  if (index.end.value_or(begin) < begin || index.step != 1) {
    return InvalidArgument("a span must run forward, by steps of 1");
  }
  return absl::OkStatus();
}

// The subscript with its ellipsis, written or implied, spelled out.
absl::StatusOr<Subscript> ExpandEllipsis(Subscript subscript, int rank) {
  const auto count = [&subscript](Kind kind) {
    return std::ranges::count(subscript, kind, &Index::kind);
  };
  if (count(Kind::kEllipsis) > 1) {
    return InvalidArgument("a subscript may have only one ellipsis");
  }
  const int64_t named =
      std::ssize(subscript) - count(Kind::kEllipsis) - count(Kind::kNewAxis);
  if (named > rank) {
    return OutOfRange("too many indices: ", named, " for ", rank, " axes");
  }
  auto place = std::ranges::find(subscript, Kind::kEllipsis, &Index::kind);
  if (place != subscript.end()) place = subscript.erase(place);
  subscript.insert(place, rank - named, Index());
  return subscript;
}

}  // namespace

bool Index::Fits(int64_t size) const {
  const int64_t first = begin.value_or(0);
  if (kind == Kind::kAt) return -size <= first && first < size;
  return kind != Kind::kSpan || end.value_or(first) <= size;
}

absl::Status Index::Check(int64_t size) const {
  if (Fits(size)) return absl::OkStatus();
  const int64_t first = begin.value_or(0);
  if (kind == Kind::kAt) {
    return OutOfRange("index ", first, " is out of range for an axis of size ",
                      size);
  }
  return OutOfRange("begin ", first, " and size ", end ? *end - first : -1,
                    " overrun an axis of size ", size);
}

absl::StatusOr<Subscript> ParseSubscript(absl::string_view text) {
  absl::string_view inside = absl::StripAsciiWhitespace(text);
  if (absl::StartsWith(inside, "[") && absl::EndsWith(inside, "]")) {
    inside = inside.substr(1, inside.size() - 2);
  }
  std::vector<absl::string_view> entries = absl::StrSplit(inside, ',');
  if (absl::StripAsciiWhitespace(entries.back()).empty()) entries.pop_back();
  JAGFEED_RETURN_IF_ERROR(CheckLength(entries.size()));
  Subscript subscript;
  for (const absl::string_view entry : entries) {
    const std::optional<Index> index = ParseIndex(entry);
    if (!index) {
      return InvalidArgument(
          "in subscript ", Quoted(text), ", ", Quoted(entry),
          " is not a 64-bit integer, begin:end:step, ... or None");
    }
    subscript.push_back(*index);
  }
  return subscript;
}

absl::StatusOr<Subscript> BeginSizeSubscript(std::span<const int64_t> begin,
                                             std::span<const int64_t> size) {
  const size_t entries = std::max(begin.size(), size.size());
  JAGFEED_RETURN_IF_ERROR(CheckLength(entries));
  Subscript subscript;
  for (size_t i = 0; i < entries; ++i) {
    const int64_t first = i < begin.size() ? begin[i] : 0;
    const int64_t count = i < size.size() ? size[i] : -1;
    if (count < -1) return InvalidArgument("size is negative: ", count);
    Index index = {Kind::kSpan, first};
    if (count >= 0) index.end = SaturatingAdd(first, count);
    JAGFEED_RETURN_IF_ERROR(CheckEntry(index));
    subscript.push_back(index);
  }
  return subscript;
}

absl::StatusOr<Subscript> StridedSubscript(const StridedSlice& slice) {
  const size_t entries = slice.begin.size();
  JAGFEED_RETURN_IF_ERROR(CheckLength(entries));
  if (slice.end.size() != entries ||
      (!slice.strides.empty() && slice.strides.size() != entries)) {
    return InvalidArgument("begin, end and strides differ in length: ", entries,
                           ", ", slice.end.size(), " and ",
                           slice.strides.size());
  }
  if (std::popcount(static_cast<uint64_t>(slice.ellipsis_mask)) > 1) {
    return InvalidArgument("a subscript may have only one ellipsis");
  }
  Subscript subscript;
  for (size_t i = 0; i < entries; ++i) {
    const auto in = [i](int64_t mask) { return ((mask >> i) & 1) != 0; };
    const int64_t stride = slice.strides.empty() ? 1 : slice.strides[i];
    Index& index = subscript.emplace_back();
    if (in(slice.ellipsis_mask)) {
      index.kind = Kind::kEllipsis;
    } else if (in(slice.new_axis_mask)) {
      index.kind = Kind::kNewAxis;
    } else if (in(slice.shrink_axis_mask)) {
      if (stride <= 0) {
        return InvalidArgument("a shrunk axis needs a positive stride, not ",
                               stride);
      }
      index = Index::At(slice.begin[i]);
    } else {
      if (!in(slice.begin_mask)) index.begin = slice.begin[i];
      if (!in(slice.end_mask)) index.end = slice.end[i];
      index.step = stride;
    }
  }
  return subscript;
}

absl::StatusOr<Slicing> Slicing::Resolve(const Subscript& subscript,
                                         const Shape& input) {
  JAGFEED_RETURN_IF_ERROR(CheckLength(subscript.size()));
  JAGFEED_ASSIGN_OR_RETURN(const Subscript entries,
                           ExpandEllipsis(subscript, input.rank()));
  Slicing slicing;
  for (const Index& index : entries) {
    if (index.kind == Kind::kNewAxis) {
      slicing.origins.push_back(kNew);
      slicing.shape.Append(1);
      continue;
    }
    JAGFEED_RETURN_IF_ERROR(CheckEntry(index));
    const auto axis = static_cast<int>(slicing.indices.size());
    slicing.indices.push_back(index);
    int64_t size = input[axis];
    if (size != kVaries) {
      JAGFEED_RETURN_IF_ERROR(index.Check(size));
      size = index.Resolve(size).count;
    } else if (index.kind == Kind::kSpan && index.end) {
      size = *index.end - index.begin.value_or(0);  // Or the row is an error.
    }
    if (index.kind == Kind::kAt) continue;
    slicing.origins.push_back(axis);
    slicing.shape.Append(size);
  }
  return slicing;
}

}  // namespace jagfeed
