// Columns as pieces that fit in messages.

#ifndef JAGFEED_PROTO_COLUMN_PIECES_H_
#define JAGFEED_PROTO_COLUMN_PIECES_H_

#include <cstdint>
#include <deque>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "jagfeed/core/store/appender.h"
#include "jagfeed/proto/convert.h"

namespace jagfeed::wire {

// What an int64 can take up in a message.
inline constexpr int64_t kMaxVarintBytes = 10;

class ColumnSplitter {
 public:
  // The memory that `column` refers to must outlive this.
  void Add(ColumnPiece column) { columns_.push_back(std::move(column)); }

  bool done() const { return columns_.empty(); }

  // Appends the next pieces, of about `budget` bytes in all.
  void Fill(int64_t budget, Repeated<v1::Column>& pieces);

 private:
  std::deque<ColumnPiece> columns_;  // What is left of each.
  bool started_ = false;             // On the first of them.
};

// The result refers to `piece`.
absl::StatusOr<ColumnPiece> FromProto(const v1::Column& piece);

}  // namespace jagfeed::wire

#endif  // JAGFEED_PROTO_COLUMN_PIECES_H_
