#include "jagfeed/proto/convert_view.h"

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/base/overloaded.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed::wire {
namespace {

void AppendScalars(const std::vector<Scalar>& values,
                   Repeated<v1::Scalar>& out) {
  for (const Scalar value : values) *out.Add() = ToProto(value);
}

std::vector<Scalar> ToScalars(const Repeated<v1::Scalar>& values) {
  std::vector<Scalar> out;
  out.reserve(values.size());
  for (const v1::Scalar& value : values) out.push_back(FromProto(value));
  return out;
}

void WriteExpression(const Expression& expression, v1::Expression& out) {
  for (const Expression& operand : expression.operands()) {
    WriteExpression(operand, *out.add_operands());
  }
  std::visit(
      Overloaded{
          [&](const Expression::Column& op) { out.set_column(op.name); },
          [&](Scalar op) { *out.mutable_constant() = ToProto(op); },
          [&](Expression::RowId) { out.mutable_row_id(); },
          [&](Expression::Length) { out.mutable_length(); },
          [&](const Subscript& op) { *out.mutable_slice() = ToProto(op); },
          [&](const ValueStep& op) { *out.mutable_convert() = ToProto(op); },
          [&](const Expression::Affix& op) {
            AppendScalars(op.prefix, *out.mutable_affix()->mutable_prefix());
            AppendScalars(op.suffix, *out.mutable_affix()->mutable_suffix());
          },
          [&](const Expression::Crop& op) {
            Append(op.sizes, *out.mutable_random_crop()->mutable_sizes());
            out.mutable_random_crop()->set_seed(op.seed);
          },
          [&](Comparison op) {
            out.set_compare(static_cast<v1::Comparison>(op));
          },
          [&](const Expression::Membership& op) {
            AppendScalars(op.values, *out.mutable_is_in()->mutable_values());
          },
          [&](Logic op) { out.set_logic(static_cast<v1::Logic>(op)); }},
      expression.op());
}

absl::StatusOr<Expression::Operator> ReadOperator(const v1::Expression& in) {
  using Case = v1::Expression::OpCase;
  using Op = Expression::Operator;
  switch (in.op_case()) {
    case Case::kColumn: return Op(Expression::Column{in.column()});
    case Case::kConstant: return Op(FromProto(in.constant()));
    case Case::kRowId: return Op(Expression::RowId());
    case Case::kLength: return Op(Expression::Length());
    case Case::kSlice: return FromProto(in.slice());
    case Case::kConvert: return FromProto(in.convert());
    case Case::kAffix:
      return Op(Expression::Affix{ToScalars(in.affix().prefix()),
                                  ToScalars(in.affix().suffix())});
    case Case::kRandomCrop:
      return Op(Expression::Crop{ToVector(in.random_crop().sizes()),
                                 in.random_crop().seed()});
    case Case::kIsIn:
      return Op(Expression::Membership{ToScalars(in.is_in().values())});
    case Case::kCompare:
      if (in.compare() == 0 || !v1::Comparison_IsValid(in.compare())) break;
      return Op(static_cast<Comparison>(in.compare()));
    case Case::kLogic:
      if (in.logic() == 0 || !v1::Logic_IsValid(in.logic())) break;
      return Op(static_cast<Logic>(in.logic()));
    case Case::OP_NOT_SET: break;
  }
  return InvalidArgument("an expression's operator is unset or unknown");
}

// Protobuf has already bounded the depth.
absl::StatusOr<Expression> ReadExpression(const v1::Expression& in) {
  JAGFEED_ASSIGN_OR_RETURN(Expression::Operator op, ReadOperator(in));
  std::vector<Expression> operands;
  for (const v1::Expression& operand : in.operands()) {
    JAGFEED_ASSIGN_OR_RETURN(Expression read, ReadExpression(operand));
    operands.push_back(std::move(read));
  }
  return Expression(std::move(op), std::move(operands));
}

absl::StatusOr<Operation> ReadSelect(const v1::Positions& in,
                                     bool is_permutation) {
  if (!in.digest().empty()) return SelectOp{{}, is_permutation, in.digest()};
  JAGFEED_ASSIGN_OR_RETURN(Buffer positions,
                           Buffer::Copy(AsBytes(AsSpan(in.values()))));
  return SelectOp{std::move(positions), is_permutation};
}

absl::StatusOr<Operation> ReadTransform(const v1::Transform& in) {
  TransformOp op;
  for (const v1::Transform::Assignment& field : in.fields()) {
    JAGFEED_ASSIGN_OR_RETURN(Expression value, ReadExpression(field.value()));
    op.fields.emplace_back(field.name(), std::move(value));
  }
  return op;
}

// The hash that version 0.1.0 took of an operation.
uint64_t SpellingOf(v1::Operation operation) {
  if (v1::Positions* list = PositionsIn(operation)) {
    if (list->digest().empty())
      list->set_digest(PositionsDigest(AsSpan(list->values())));
    list->clear_values();
  }
  return DigestOf(AsBytes(operation.SerializeAsString())).low;
}

// Protobuf has already bounded the depth.
absl::StatusOr<ViewSpec> ReadView(const v1::View& in, bool with_spellings) {
  ViewSpec view = {in.dataset(), {}};
  if (!in.parts().empty() || in.has_mix()) {
    JoinSpec& join = view.source.emplace<JoinSpec>();
    if (in.has_mix()) join.mix = FromProto(in.mix());
    for (const v1::View& part : in.parts()) {
      JAGFEED_ASSIGN_OR_RETURN(join.parts.emplace_back(),
                               ReadView(part, with_spellings));
    }
  } else if (in.has_outline()) {
    const v1::Outline& outline = in.outline();
    JAGFEED_ASSIGN_OR_RETURN(Schema schema, FromProto(outline.fields()));
    view.source =
        OutlineSpec{{std::move(schema), outline.rows(), outline.fingerprint()},
                    ToVector(outline.extents()),
                    outline.snapshot_rows()};
  } else {
    view.source = DatasetSpec{
        in.instance(),
        in.has_snapshot_rows() ? std::optional(in.snapshot_rows())
                               : std::nullopt,
        in.has_fingerprint() ? std::optional(in.fingerprint()) : std::nullopt};
  }
  JAGFEED_ASSIGN_OR_RETURN(view.operations, FromProto(in.operations()));
  if (with_spellings)
    std::ranges::transform(in.operations(), std::back_inserter(view.spellings),
                           SpellingOf);
  return view;
}

}  // namespace

v1::Index ToProto(const Index& index) {
  v1::Index out;
  out.set_kind(static_cast<v1::Index::Kind>(index.kind));
  if (index.begin) out.set_begin(*index.begin);
  if (index.end) out.set_end(*index.end);
  if (index.step != 1) out.set_step(index.step);
  return out;
}

absl::StatusOr<Index> FromProto(const v1::Index& index) {
  if (!v1::Index::Kind_IsValid(index.kind())) {
    return InvalidArgument("unknown kind of index ", index.kind());
  }
  Index out = {static_cast<Index::Kind>(index.kind())};
  if (index.has_begin()) out.begin = index.begin();
  if (index.has_end()) out.end = index.end();
  if (index.has_step()) out.step = index.step();
  return out;
}

v1::Subscript ToProto(const Subscript& subscript) {
  v1::Subscript out;
  for (const Index& index : subscript) {
    *out.mutable_indices()->add_indices() = ToProto(index);
  }
  return out;
}

absl::StatusOr<Subscript> FromProto(const v1::Subscript& subscript) {
  if (subscript.has_text()) return ParseSubscript(subscript.text());
  if (subscript.has_begin_size()) {
    return BeginSizeSubscript(AsSpan(subscript.begin_size().begin()),
                              AsSpan(subscript.begin_size().size()));
  }
  if (subscript.has_strided()) {
    const v1::Subscript::Strided& in = subscript.strided();
    return StridedSubscript({ToVector(in.begin()), ToVector(in.end()),
                             ToVector(in.strides()), in.begin_mask(),
                             in.end_mask(), in.ellipsis_mask(),
                             in.new_axis_mask(), in.shrink_axis_mask()});
  }
  Subscript out;
  for (const v1::Index& index : subscript.indices().indices()) {
    JAGFEED_ASSIGN_OR_RETURN(out.emplace_back(), FromProto(index));
  }
  return out;
}

v1::ValueStep ToProto(const ValueStep& step) {
  v1::ValueStep out;
  if (const DType* dtype = std::get_if<DType>(&step)) {
    out.set_cast(ToProto(*dtype));
    return out;
  }
  const auto [kind, operand] = std::get<Arithmetic>(step);
  using Kind = Arithmetic::Kind;
  const v1::Scalar value = ToProto(operand);
  switch (kind) {
    case Kind::kMultiply: *out.mutable_multiply() = value; break;
    case Kind::kAdd: *out.mutable_add() = value; break;
    case Kind::kSubtract: *out.mutable_subtract() = value; break;
    case Kind::kSubtractFrom: *out.mutable_subtract_from() = value; break;
    case Kind::kDivide: *out.mutable_divide() = value; break;
  }
  return out;
}

absl::StatusOr<ValueStep> FromProto(const v1::ValueStep& step) {
  using Case = v1::ValueStep::KindCase;
  using Kind = Arithmetic::Kind;
  const auto make = [](Kind kind, const v1::Scalar& operand) {
    return Arithmetic{kind, FromProto(operand)};
  };
  switch (step.kind_case()) {
    case Case::kMultiply: return make(Kind::kMultiply, step.multiply());
    case Case::kAdd: return make(Kind::kAdd, step.add());
    case Case::kSubtract: return make(Kind::kSubtract, step.subtract());
    case Case::kSubtractFrom:
      return make(Kind::kSubtractFrom, step.subtract_from());
    case Case::kDivide: return make(Kind::kDivide, step.divide());
    default: return FromProto(step.cast());
  }
}

v1::Operation ToProto(const Operation& operation) {
  v1::Operation out;
  std::visit(
      Overloaded{
          [&](const ShuffleOp& op) {
            out.mutable_shuffle()->set_seed(op.seed);
          },
          [&](const SelectOp& op) {
            v1::Positions& list =
                op.is_permutation
                    ? *out.mutable_shuffle()->mutable_permutation()
                    : *out.mutable_select();
            const auto positions = op.positions.span<const int64_t>();
            if (positions.size() > kMostInlinePositions) {
              list.set_digest(PositionsDigest(positions));
            } else {
              Append(positions, *list.mutable_values());
            }
          },
          [&](const RangeOp& op) { *out.mutable_range() = ToProto(op.rows); },
          [&](const FieldsOp& op) {
            Append(op.names, *out.mutable_fields()->mutable_names());
          },
          [&](const ChunkOp& op) {
            out.mutable_chunk()->set_length(op.length);
            Append(op.fields, *out.mutable_chunk()->mutable_fields());
          },
          [&](const WindowsOp& op) {
            out.mutable_windows()->set_length(op.length);
            out.mutable_windows()->set_overlap(op.overlap);
          },
          [&](const FilterOp& op) {
            WriteExpression(op.condition, *out.mutable_filter());
          },
          [&](const TransformOp& op) {
            v1::Transform& transform = *out.mutable_transform();
            for (const auto& [name, value] : op.fields) {
              v1::Transform::Assignment& field = *transform.add_fields();
              field.set_name(name);
              WriteExpression(value, *field.mutable_value());
            }
          }},
      operation);
  return out;
}

absl::StatusOr<Operation> FromProto(const v1::Operation& operation) {
  using Case = v1::Operation::KindCase;
  switch (operation.kind_case()) {
    case Case::kShuffle:
      if (!operation.shuffle().has_permutation())
        return ShuffleOp{operation.shuffle().seed()};
      return ReadSelect(operation.shuffle().permutation(),
                        /*is_permutation=*/true);
    case Case::kSelect:
      return ReadSelect(operation.select(), /*is_permutation=*/false);
    case Case::kRange: {
      JAGFEED_ASSIGN_OR_RETURN(const Index rows, FromProto(operation.range()));
      return RangeOp{rows};
    }
    case Case::kFields: return FieldsOp{ToVector(operation.fields().names())};
    case Case::kChunk:
      return ChunkOp{operation.chunk().length(),
                     ToVector(operation.chunk().fields())};
    case Case::kWindows:
      return WindowsOp{operation.windows().length(),
                       operation.windows().overlap()};
    case Case::kFilter: {
      JAGFEED_ASSIGN_OR_RETURN(Expression condition,
                               ReadExpression(operation.filter()));
      return FilterOp{std::move(condition)};
    }
    case Case::kTransform: return ReadTransform(operation.transform());
    case Case::KIND_NOT_SET: break;
  }
  return InvalidArgument("an operation is unset or unknown");
}

absl::StatusOr<std::vector<Operation>> FromProto(
    const Repeated<v1::Operation>& operations) {
  std::vector<Operation> out;
  for (const v1::Operation& operation : operations) {
    JAGFEED_ASSIGN_OR_RETURN(out.emplace_back(), FromProto(operation));
  }
  return out;
}

v1::Mix ToProto(const MixOptions& options) {
  v1::Mix out;
  Append(options.weights, *out.mutable_weights());
  out.set_by_tokens(options.by_tokens);
  if (options.rows) out.set_rows(*options.rows);
  out.set_seed(options.seed);
  Append(options.length_fields, *out.mutable_length_fields());
  return out;
}

MixOptions FromProto(const v1::Mix& mix) {
  return {ToVector(mix.weights()), mix.by_tokens(),
          mix.has_rows() ? std::optional(mix.rows()) : std::nullopt, mix.seed(),
          ToVector(mix.length_fields())};
}

v1::Outline ToProto(const OutlineSpec& outline) {
  v1::Outline out;
  out.set_rows(outline.table.rows);
  *out.mutable_fields() = ToProto(outline.table.schema);
  for (const std::string& digest : outline.extents) out.add_extents(digest);
  out.set_fingerprint(outline.table.fingerprint);
  out.set_snapshot_rows(outline.snapshot_rows);
  return out;
}

absl::StatusOr<ViewSpec> FromProto(const v1::View& view) {
  return ReadView(view, /*with_spellings=*/false);
}

absl::StatusOr<EpochSpec> FromProto(const v1::Epoch& epoch) {
  JAGFEED_ASSIGN_OR_RETURN(
      ViewSpec view,
      ReadView(epoch.view(), /*with_spellings=*/epoch.has_cursor()));
  JAGFEED_ASSIGN_OR_RETURN(CollateOptions collate, FromProto(epoch.collate()));
  EpochSpec out = {std::move(view), FromProto(epoch.plan()), std::move(collate),
                   epoch.number()};
  if (epoch.has_cursor()) out.cursor = FromProto(epoch.cursor());
  return out;
}

v1::Positions* PositionsIn(v1::Operation& operation) {
  if (operation.has_select()) return operation.mutable_select();
  if (!operation.shuffle().has_permutation()) return nullptr;
  return operation.mutable_shuffle()->mutable_permutation();
}

}  // namespace jagfeed::wire
