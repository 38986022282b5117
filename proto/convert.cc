#include "jagfeed/proto/convert.h"

#include <utility>

#include "jagfeed/core/base/status.h"

namespace jagfeed::wire {
namespace {

v1::Padding PaddingToProto(const Padding& padding) {
  v1::Padding out;
  if (padding.value) *out.mutable_value() = ToProto(*padding.value);
  Append(padding.to, *out.mutable_to());
  if (padding.multiple_of) out.set_multiple_of(*padding.multiple_of);
  if (padding.side) {
    out.set_side(*padding.side == PadSide::kLeft ? v1::PAD_SIDE_LEFT
                                                 : v1::PAD_SIDE_RIGHT);
  }
  return out;
}

absl::StatusOr<Padding> PaddingFromProto(const v1::Padding& padding) {
  Padding out = {.to = ToVector(padding.to())};
  if (padding.has_value()) out.value = FromProto(padding.value());
  if (padding.has_multiple_of()) out.multiple_of = padding.multiple_of();
  switch (padding.side()) {
    case v1::PAD_SIDE_UNSPECIFIED: break;
    case v1::PAD_SIDE_RIGHT: out.side = PadSide::kRight; break;
    case v1::PAD_SIDE_LEFT: out.side = PadSide::kLeft; break;
    default: return InvalidArgument("unknown pad side ", padding.side());
  }
  return out;
}

}  // namespace

v1::DType ToProto(DType dtype) { return static_cast<v1::DType>(dtype); }

absl::StatusOr<DType> FromProto(v1::DType dtype) {
  if (dtype == v1::D_TYPE_UNSPECIFIED) return InvalidArgument("dtype is unset");
  if (!v1::DType_IsValid(dtype))
    return InvalidArgument("unknown dtype ", dtype);
  return static_cast<DType>(dtype);
}

v1::Scalar ToProto(Scalar scalar) {
  v1::Scalar out;
  if (const auto* value = std::get_if<int64_t>(&scalar)) {
    out.set_int_value(*value);
  } else if (const auto* value = std::get_if<uint64_t>(&scalar)) {
    out.set_uint_value(*value);
  } else {
    out.set_float_value(std::get<double>(scalar));
  }
  return out;
}

Scalar FromProto(const v1::Scalar& scalar) {
  if (scalar.has_uint_value()) return scalar.uint_value();
  if (scalar.has_float_value()) return scalar.float_value();
  return scalar.int_value();
}

Repeated<v1::Field> ToProto(const Schema& schema) {
  Repeated<v1::Field> fields;
  for (const Field& field : schema) {
    v1::Field& out = *fields.Add();
    out.set_name(field.name);
    out.set_dtype(ToProto(field.dtype));
    Append(field.shape, *out.mutable_shape());
  }
  return fields;
}

absl::StatusOr<Schema> FromProto(const Repeated<v1::Field>& fields) {
  Schema schema;
  for (const v1::Field& field : fields) {
    const absl::StatusOr<DType> dtype = FromProto(field.dtype());
    JAGFEED_RETURN_IF_ERROR(InField(dtype.status(), field.name()));
    schema.push_back({field.name(), *dtype, Shape(AsSpan(field.shape()))});
  }
  return schema;
}

v1::ShardPart ToProto(const ShardPart& part) {
  v1::ShardPart out;
  out.set_load_id(part.load_id);
  out.set_index(part.index);
  out.set_count(part.count);
  return out;
}

absl::StatusOr<ShardPart> FromProto(const v1::ShardPart& part) {
  ShardPart out = {part.load_id(), part.index(), part.count()};
  JAGFEED_RETURN_IF_ERROR(out.Check());
  return out;
}

v1::CollateOptions ToProto(const CollateOptions& options) {
  v1::CollateOptions out;
  if (options.layout == Layout::kRagged) out.set_layout(v1::LAYOUT_RAGGED);
  if (options.layout == Layout::kPacked) out.set_layout(v1::LAYOUT_PACKED);
  out.set_pack_length(options.pack_length);
  *out.mutable_padding() = PaddingToProto(options.padding);
  for (const auto& [name, padding] : options.field_padding) {
    (*out.mutable_field_padding())[name] = PaddingToProto(padding);
  }
  return out;
}

absl::StatusOr<CollateOptions> FromProto(const v1::CollateOptions& options) {
  CollateOptions out = {.pack_length = options.pack_length()};
  switch (options.layout()) {
    case v1::LAYOUT_UNSPECIFIED:
    case v1::LAYOUT_PADDED: out.layout = Layout::kPadded; break;
    case v1::LAYOUT_RAGGED: out.layout = Layout::kRagged; break;
    case v1::LAYOUT_PACKED: out.layout = Layout::kPacked; break;
    default: return InvalidArgument("unknown layout ", options.layout());
  }
  JAGFEED_ASSIGN_OR_RETURN(out.padding, PaddingFromProto(options.padding()));
  for (const auto& [name, padding] : options.field_padding()) {
    JAGFEED_ASSIGN_OR_RETURN(out.field_padding[name],
                             PaddingFromProto(padding));
  }
  return out;
}

v1::PlanOptions ToProto(const PlanOptions& options) {
  v1::PlanOptions out;
  out.set_batch_size(options.batch_size);
  out.set_shuffle(options.shuffle);
  out.set_seed(options.seed);
  out.set_drop_last(options.drop_last);
  out.set_max_tokens(options.max_tokens);
  out.set_bucket(options.bucket);
  Append(options.length_fields, *out.mutable_length_fields());
  out.set_ranks_compared(options.ranks_compared);
  out.set_rank(options.rank);
  out.set_world_size(options.world_size);
  return out;
}

PlanOptions FromProto(const v1::PlanOptions& options) {
  return {.batch_size = options.batch_size(),
          .max_tokens = options.max_tokens(),
          .shuffle = options.shuffle(),
          .seed = options.seed(),
          .bucket = options.bucket(),
          .drop_last = options.drop_last(),
          .length_fields = ToVector(options.length_fields()),
          .rank = options.rank(),
          .world_size = options.has_world_size() ? options.world_size() : 1,
          .ranks_compared = options.ranks_compared()};
}

v1::Cursor ToProto(const Cursor& cursor) {
  v1::Cursor out;
  out.set_epoch(cursor.epoch);
  out.set_position(cursor.position);
  out.set_plan_version(cursor.plan_version);
  Append(cursor.data.snapshot_rows, *out.mutable_snapshot_rows());
  out.set_fingerprint(cursor.data.fingerprint);
  out.set_shuffle(cursor.shuffle);
  out.set_seed(cursor.seed);
  out.set_order_options(cursor.order_options);
  out.set_world_size(cursor.world_size);
  return out;
}

Cursor FromProto(const v1::Cursor& cursor) {
  return {.epoch = cursor.epoch(),
          .position = cursor.position(),
          .plan_version = cursor.plan_version(),
          .data = {ToVector(cursor.snapshot_rows()), cursor.fingerprint()},
          .shuffle = cursor.shuffle(),
          .seed = cursor.seed(),
          .order_options = cursor.order_options(),
          .world_size = cursor.world_size()};
}

v1::Usage ToProto(const Usage& usage) {
  v1::Usage out;
  out.set_batches(usage.batches);
  out.set_real_tokens(usage.real_tokens);
  out.set_padding_tokens(usage.padding_tokens);
  out.set_wait_microseconds(static_cast<uint64_t>(usage.wait_seconds * 1e6));
  return out;
}

Usage FromProto(const v1::Usage& usage) {
  return {static_cast<int64_t>(usage.batches()),
          static_cast<int64_t>(usage.real_tokens()),
          static_cast<int64_t>(usage.padding_tokens()),
          static_cast<double>(usage.wait_microseconds()) / 1e6};
}

v1::PlanStats ToProto(const PlanStats& stats) {
  v1::PlanStats out;
  out.set_steps(stats.steps);
  out.set_rows(stats.rows);
  out.set_tokens(stats.tokens);
  out.set_real_token_share(stats.real_token_share);
  out.set_rank_balance(stats.rank_balance);
  return out;
}

PlanStats FromProto(const v1::PlanStats& stats) {
  return {stats.steps(), stats.rows(), stats.tokens(), stats.real_token_share(),
          stats.rank_balance()};
}

}  // namespace jagfeed::wire
