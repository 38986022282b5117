#include "jagfeed/core/store/shard_part.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/str_join.h"
#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed {
namespace {

std::string LoadOf(const JoinedDataset& dataset) {
  return dataset.part.value_or(ShardPart()).load_id;
}

std::string Describe(const JoinedDataset& dataset) {
  constexpr size_t kShownDigits = 8;
  return absl::StrCat(
      Quoted(dataset.address), " has ",
      dataset.part ? absl::StrCat(dataset.part->ToString(), " of load ",
                                  dataset.part->load_id.substr(0, kShownDigits))
                   : "a dataset that is no part of a set");
}

// `parts` are those of one load, in the order in which they were given.
absl::Status CheckSet(const std::vector<ShardPart>& parts, bool allow_partial) {
  std::vector<int> missing;
  for (int index = 0; index < parts.front().count; ++index) {
    const int64_t times = std::ranges::count(parts, index, &ShardPart::index);
    if (times == 0) missing.push_back(index + 1);
    if (times > 1) {
      return FailedPrecondition("part ", index + 1, " of ", parts.front().count,
                                " is given ", times, " times");
    }
  }
  if (const auto early =
          std::ranges::is_sorted_until(parts, {}, &ShardPart::index);
      early != parts.end()) {
    return FailedPrecondition(
        "its parts are out of order: ", early[-1].ToString(), " comes before ",
        early->ToString());
  }
  if (missing.empty() || allow_partial) return absl::OkStatus();
  return FailedPrecondition(
      missing.size() == 1 ? "part " : "parts ", absl::StrJoin(missing, ", "),
      " of ", parts.front().count, missing.size() == 1 ? " is" : " are",
      " missing; list every shard or, to read only some, use concat with "
      "allow_partial");
}

}  // namespace

absl::Status ShardPart::Check() const {
  if (IsRandomId(load_id) && index >= 0 && index < count && count <= kMaxShards)
    return absl::OkStatus();
  return InvalidArgument(
      "a part needs a load id of 32 hexadecimal digits, a count of up to ",
      kMaxShards, ", and an index below that");
}

std::string ShardPart::ToString() const {
  return absl::StrCat("part ", index + 1, " of ", count);
}

absl::Status CheckWholeSets(std::span<const JoinedDataset> datasets,
                            bool allow_partial) {
  std::map<std::string, const JoinedDataset*> first_of_name;
  std::map<std::string, std::vector<ShardPart>> by_load;
  for (const JoinedDataset& dataset : datasets) {
    const JoinedDataset& first =
        *first_of_name.emplace(dataset.name, &dataset).first->second;
    if (LoadOf(dataset) != LoadOf(first)) {
      return InDataset(
          FailedPrecondition(
              "its parts are from different loads, so one is stale: ",
              Describe(first), ", and ", Describe(dataset)),
          dataset.name);
    }
    if (dataset.part && !dataset.chosen)
      by_load[dataset.part->load_id].push_back(*dataset.part);
  }
  for (const JoinedDataset& dataset : datasets) {
    if (const auto set = by_load.extract(LoadOf(dataset)))
      JAGFEED_RETURN_IF_ERROR(
          InDataset(CheckSet(set.mapped(), allow_partial), dataset.name));
  }
  return absl::OkStatus();
}

}  // namespace jagfeed
