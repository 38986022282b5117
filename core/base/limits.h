// Limits on input, listed for users in docs/operations.md. Within them, no
// product of sizes in jagfeed can overflow 64 bits.

#ifndef JAGFEED_CORE_BASE_LIMITS_H_
#define JAGFEED_CORE_BASE_LIMITS_H_

#include <cstdint>

namespace jagfeed {

inline constexpr int kMaxNameBytes = 200;
inline constexpr int kMaxFields = 256;
inline constexpr int kMaxRowRank = 8;
inline constexpr int64_t kMaxRowBytes = int64_t{1} << 32;
inline constexpr int64_t kMaxPushRows = int64_t{1} << 30;
inline constexpr int64_t kMaxBatchRows = int64_t{1} << 24;
inline constexpr int64_t kMaxBatchBytes = int64_t{1} << 33;  // For one field.
inline constexpr int64_t kMaxBatchTokens = (int64_t{1} << 32) - 1;
// Stretches of values or marks, between padding, in one batch on a GPU.
inline constexpr int64_t kMaxGpuPieces = int64_t{1} << 26;
inline constexpr int64_t kMaxViewRows = int64_t{1} << 48;
// In an epoch whose batches depend on lengths.
inline constexpr int64_t kMaxPlannedRows = (int64_t{1} << 32) - 1;
// In a view that one call must go through before it can answer.
inline constexpr int64_t kMaxScannedRows = int64_t{1} << 34;
inline constexpr int64_t kMaxWorldSize = int64_t{1} << 20;

inline constexpr int kMaxOperations = 256;  // In one view.
inline constexpr int kMaxDatasets = 4096;   // In one view.
inline constexpr int kMaxShards = 256;      // In one view.
// Of joins within joins. With an expression, that nests as deep as protobuf
// can.
inline constexpr int kMaxJoinDepth = 24;
inline constexpr int kMaxExpressionDepth = 64;
inline constexpr int kMaxExpressionSize = 1024;
inline constexpr int kMaxSubscriptEntries = 32;
inline constexpr int kMaxAffixValues = 4096;
inline constexpr int kMaxIsInValues = 1 << 20;

}  // namespace jagfeed

#endif  // JAGFEED_CORE_BASE_LIMITS_H_
