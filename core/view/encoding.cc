#include "jagfeed/core/view/encoding.h"

#include <array>
#include <utility>

#include "jagfeed/core/base/overloaded.h"

namespace jagfeed {
namespace {

// A sequence of tagged values.
class Record {
 public:
  Record&& Unsigned(int tag, uint64_t value) {
    PutVarint(tag << 3);
    PutVarint(value);
    return std::move(*this);
  }
  Record&& UnlessZero(int tag, uint64_t value) {
    return value == 0 ? std::move(*this) : Unsigned(tag, value);
  }
  Record&& Signed(int tag, int64_t value) {
    return Unsigned(tag, static_cast<uint64_t>(value) << 1 ^
                             static_cast<uint64_t>(value >> 63));
  }
  Record&& Float(int tag, double value) {
    PutVarint(tag << 3 | 1);
    Put(AsBytes(std::array{value}));
    return std::move(*this);
  }
  Record&& Raw(int tag, Bytes value) {
    PutVarint(tag << 3 | 2);
    PutVarint(value.size());
    Put(value);
    return std::move(*this);
  }
  Record&& Texts(int tag, const std::vector<std::string>& texts) {
    for (const std::string& text : texts) Raw(tag, AsBytes(text));
    return std::move(*this);
  }
  Record&& Varints(int tag, const std::vector<int64_t>& values) {
    Record list;
    for (const int64_t value : values) list.PutVarint(value);
    return values.empty() ? std::move(*this) : Nested(tag, list);
  }
  Record&& Nested(int tag, const Record& record) {
    return Raw(tag, AsBytes(record.bytes_));
  }
  // Nests what `encode` gives for each of the values.
  Record&& Each(int tag, const auto& values, auto encode) {
    for (const auto& value : values) Nested(tag, encode(value));
    return std::move(*this);
  }

  std::string Finish() { return std::move(bytes_); }

 private:
  void PutVarint(uint64_t value) {
    for (; value >= 0x80; value >>= 7)
      bytes_.push_back(static_cast<char>(value | 0x80));
    bytes_.push_back(static_cast<char>(value));
  }
  void Put(Bytes bytes) {
    bytes_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }

  std::string bytes_;
};

Record OfScalar(const Scalar& scalar) {
  return std::visit(
      Overloaded{[](int64_t value) { return Record().Signed(1, value); },
                 [](uint64_t value) { return Record().Unsigned(2, value); },
                 [](double value) { return Record().Float(3, value); }},
      scalar);
}

Record OfIndex(const Index& index) {
  Record record = Record().UnlessZero(1, static_cast<uint64_t>(index.kind));
  if (index.begin) record.Signed(2, *index.begin);
  if (index.end) record.Signed(3, *index.end);
  if (index.step != 1) record.Signed(4, index.step);
  return record;
}

Record OfSubscript(const Subscript& subscript) {
  if (subscript.empty()) return {};
  return Record().Nested(1, Record().Each(1, subscript, OfIndex));
}

int TagOf(Arithmetic::Kind kind) {
  switch (kind) {
    case Arithmetic::Kind::kMultiply: return 2;
    case Arithmetic::Kind::kAdd: return 3;
    case Arithmetic::Kind::kDivide: return 4;
    case Arithmetic::Kind::kSubtract: return 5;
    case Arithmetic::Kind::kSubtractFrom: return 6;
  }
  return 0;
}

Record OfStep(const ValueStep& step) {
  return std::visit(
      Overloaded{[](DType cast) {
                   return Record().Unsigned(1, static_cast<uint64_t>(cast));
                 },
                 [](const Arithmetic& by) {
                   return Record().Nested(TagOf(by.kind), OfScalar(by.operand));
                 }},
      step);
}

Record OfExpression(const Expression& expression) {
  Record out = Record().Each(1, expression.operands(), OfExpression);
  std::visit(
      Overloaded{
          [&](const Expression::Column& op) { out.Raw(2, AsBytes(op.name)); },
          [&](const Scalar& op) { out.Nested(3, OfScalar(op)); },
          [&](Expression::Length) { out.Nested(4, {}); },
          [&](const Subscript& op) { out.Nested(5, OfSubscript(op)); },
          [&](const ValueStep& op) { out.Nested(6, OfStep(op)); },
          [&](const Expression::Affix& op) {
            out.Nested(7, Record()
                              .Each(1, op.prefix, OfScalar)
                              .Each(2, op.suffix, OfScalar));
          },
          [&](const Expression::Crop& op) {
            out.Nested(8, Record().Varints(1, op.sizes).UnlessZero(2, op.seed));
          },
          [&](Comparison op) { out.Unsigned(9, static_cast<uint64_t>(op)); },
          [&](const Expression::Membership& op) {
            out.Nested(10, Record().Each(1, op.values, OfScalar));
          },
          [&](Logic op) { out.Unsigned(11, static_cast<uint64_t>(op)); },
          [&](Expression::RowId) { out.Nested(12, {}); }},
      expression.op());
  return out;
}

Record OfAssignment(const std::pair<std::string, Expression>& field) {
  return Record()
      .Raw(1, AsBytes(field.first))
      .Nested(2, OfExpression(field.second));
}

// A list stands for itself by its digest, whether or not it travels apart.
Record OfPositions(const SelectOp& op) {
  return Record().Raw(
      2, AsBytes(op.digest.empty()
                     ? PositionsDigest(op.positions.span<const int64_t>())
                     : op.digest));
}

}  // namespace

std::string Encode(const Operation& operation) {
  Record out;
  std::visit(
      Overloaded{
          [&](const ShuffleOp& op) {
            out.Nested(1, Record().Unsigned(1, op.seed));
          },
          [&](const SelectOp& op) {
            if (op.is_permutation) {
              out.Nested(1, Record().Nested(2, OfPositions(op)));
            } else {
              out.Nested(2, OfPositions(op));
            }
          },
          [&](const RangeOp& op) { out.Nested(3, OfIndex(op.rows)); },
          [&](const FieldsOp& op) {
            out.Nested(4, Record().Texts(1, op.names));
          },
          [&](const FilterOp& op) {
            out.Nested(5, OfExpression(op.condition));
          },
          [&](const TransformOp& op) {
            out.Nested(6, Record().Each(1, op.fields, OfAssignment));
          },
          [&](const ChunkOp& op) {
            out.Nested(7,
                       Record().UnlessZero(1, op.length).Texts(2, op.fields));
          },
          [&](const WindowsOp& op) {
            out.Nested(
                8, Record().UnlessZero(1, op.length).UnlessZero(2, op.overlap));
          }},
      operation);
  return out.Finish();
}

std::string Encode(const MixOptions& mix) {
  Record out = Record()
                   .Raw(1, AsBytes(mix.weights))
                   .UnlessZero(2, mix.by_tokens ? 1 : 0);
  if (mix.rows) out.Unsigned(3, *mix.rows);
  return out.UnlessZero(4, mix.seed).Texts(5, mix.length_fields).Finish();
}

}  // namespace jagfeed
