#include "jagfeed/core/plan/rules.h"

#include <array>
#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed {
namespace {

absl::Status CheckOptions(const PlanOptions& options, Layout layout) {
  if (options.batch_size == 0 && layout == Layout::kPacked) {
    return InvalidArgument("the packed layout needs batch_size, its packs");
  }
  if (options.batch_size == 0 && options.max_tokens == 0) {
    return InvalidArgument("give batch_size, max_tokens or both");
  }
  if (options.batch_size < 0 || options.batch_size > kMaxBatchRows) {
    return InvalidArgument("batch_size must be 1 to ", kMaxBatchRows, ", not ",
                           options.batch_size);
  }
  if (options.max_tokens < 0 || options.max_tokens > kMaxBatchTokens) {
    return InvalidArgument("max_tokens must be 1 to ", kMaxBatchTokens,
                           ", not ", options.max_tokens);
  }
  if (options.world_size < 1 || options.world_size > kMaxWorldSize) {
    return InvalidArgument("world_size must be 1 to ", kMaxWorldSize, ", not ",
                           options.world_size);
  }
  if (options.rank < 0 || options.rank >= options.world_size) {
    return InvalidArgument("rank ", options.rank,
                           " is outside a world_size of ", options.world_size);
  }
  return absl::OkStatus();
}

Rules::Strategy ChooseStrategy(const Rules& rules) {
  using enum Rules::Strategy;
  // With a budget and no padding, bucketing has nothing to save.
  if (rules.balances()) return rules.options.shuffle ? kBestFit : kInOrder;
  if (rules.options.bucket) return kBucket;
  return rules.options.max_tokens > 0 ? kInOrder : kFixed;
}

}  // namespace

absl::StatusOr<Rules> Rules::Create(const ResolvedView& view,
                                    const PlanOptions& options,
                                    const BatchLayout& layout) {
  const FieldLayout& any = layout->front();
  JAGFEED_RETURN_IF_ERROR(CheckOptions(options, any.layout));
  const bool packed = any.layout == Layout::kPacked;
  absl::StatusOr<Lengths> lengths =
      Lengths::Create(view, options.length_fields);
  JAGFEED_RETURN_IF_ERROR(Within(lengths.status(), "length_field"));
  // What is packed is the fields that vary, whichever were named.
  if (packed) lengths = Lengths::Create(view);

  Rules rules = {options, *std::move(lengths), any.layout};
  if (packed) {
    rules.most_rows = kMaxBatchRows / options.batch_size;
    rules.most_tokens = any.pack_length;
    rules.groups_per_batch = options.batch_size;
  } else {
    rules.most_rows =
        options.batch_size > 0 ? options.batch_size : kMaxBatchRows;
    rules.most_tokens =
        options.max_tokens > 0 ? options.max_tokens : kSaturated;
  }
  for (const int index : rules.lengths.fields()) {
    const FieldLayout& field = (*layout)[index];
    if (!field.field.length_varies()) continue;
    rules.lengths_must_agree =
        options.max_tokens > 0 && options.length_fields.empty() && !packed;
    if (!packed && (!field.pad_to.empty() || field.multiple_of > 1)) {
      rules.paddings.emplace_back(field.pad_to.empty() ? 0 : field.pad_to[0],
                                  field.multiple_of);
    }
  }
  rules.strategy = ChooseStrategy(rules);
  return rules;
}

absl::Status Rules::CheckRows(RowIds rows,
                              std::span<const int64_t> row_lengths) const {
  if (lengths_must_agree) {
    JAGFEED_RETURN_IF_ERROR(lengths.CheckEqual(
        rows, "say with length_field which of them max_tokens counts"));
  }
  const auto longest = std::ranges::max_element(row_lengths);
  if (Fits(1, *longest, *longest) && *longest <= kMaxBatchTokens) {
    return absl::OkStatus();
  }
  const int64_t cost = Cost(1, *longest, *longest);
  return InvalidArgument(
      "row ", rows[longest - row_lengths.begin()], ": its length of ", *longest,
      cost > *longest ? absl::StrCat(", padded to ", cost, ",") : "",
      " does not fit ",
      layout == Layout::kPacked ? "pack_length " : "max_tokens ",
      std::min(most_tokens, kMaxBatchTokens),
      "; filter, slice or chunk the rows");
}

OrderOptions Rules::order_options() const {
  using enum OrderOptions::Method;
  if (strategy != Strategy::kBucket && strategy != Strategy::kBestFit)
    return {};
  OrderOptions order = {strategy == Strategy::kBucket ? kBucket : kBestFit,
                        options.batch_size};
  if (layout == Layout::kPacked) {
    order.pack_length = most_tokens;
    return order;
  }
  order.max_tokens = options.max_tokens;
  if (options.max_tokens > 0) order.paddings = paddings;
  order.length_fields = {options.length_fields.begin(),
                         options.length_fields.end()};
  return order;
}

Digest Rules::Key() const {
  Digest key = DigestOf(AsBytes(std::array<int64_t, 8>{
      static_cast<int64_t>(layout), static_cast<int64_t>(strategy), most_rows,
      most_tokens, groups_per_batch, options.world_size, options.drop_last,
      lengths_must_agree}));
  key = Chain(key, DigestOf(AsBytes(lengths.fields())));
  return Chain(key, DigestOf(AsBytes(paddings)));
}

}  // namespace jagfeed
