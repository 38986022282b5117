#ifndef JAGFEED_CORE_COLLATE_LAYOUT_H_
#define JAGFEED_CORE_COLLATE_LAYOUT_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/core/tensor/cast.h"
#include "jagfeed/core/tensor/device.h"
#include "jagfeed/core/tensor/schema.h"

namespace jagfeed {

// How a batch holds a field that varies. A fixed field is always stacked.
enum class Layout : uint8_t {
  kPadded,  // [rows, longest, ...], with every varying axis padded.
  kRagged,  // [tokens, ...]: the rows end to end.
  kPacked,  // [packs, pack_length, ...]: several rows to a pack, then padding.
};

enum class PadSide : uint8_t { kRight, kLeft };

// These apply to every varying axis, in the padded layout. Packs use only the
// value.
struct Padding {
  std::optional<Scalar> value = {};  // Default: 0.
  // One size, or one for each varying axis. Default: the batch's largest.
  std::vector<int64_t> to = {};
  std::optional<int64_t> multiple_of = {};  // Default: 1.
  std::optional<PadSide> side = {};         // Default: right.
};

// How rows become a batch.
struct CollateOptions {
  Layout layout = Layout::kPadded;
  Padding padding = {};
  // What is set here overrides `padding` for that field.
  std::map<std::string, Padding> field_padding = {};
  int64_t pack_length = 0;  // For the packed layout.
  Device device = {};       // Where an SDK makes the batch.
};

// The options as they apply to one field, checked.
struct FieldLayout {
  // Whether the field varies, and is laid out so.
  bool Is(Layout kind) const {
    return layout == kind && field.shape.varying_axes() > 0;
  }

  // Checks that `pad_to` holds each of the rows.
  absl::Status CheckFit(std::span<const int64_t> row_ids,
                        std::span<const int64_t> extents) const;

  // The shape of a batch of these rows or, if it is packed, these packs. With
  // no extents, it is the least that such a batch can have.
  absl::StatusOr<Shape> BatchShape(int64_t rows,
                                   std::span<const int64_t> extents) const;

  Field field;
  Layout layout = Layout::kPadded;
  std::array<std::byte, sizeof(uint64_t)> pad = {};  // The element, repeated.
  std::vector<int64_t> pad_to = {};  // Empty, or for each varying axis.
  int64_t multiple_of = 1;
  PadSide side = PadSide::kRight;
  int64_t pack_length = 0;
};

// The tokens in each pack, when each row in turn joins the last pack if it
// fits. There are `least` packs or more.
std::vector<int64_t> FillPacks(std::span<const int64_t> lengths,
                               int64_t pack_length, int64_t least);

// Shared by all the batches of a loader.
using BatchLayout = std::shared_ptr<const std::vector<FieldLayout>>;

absl::StatusOr<BatchLayout> ResolveLayout(const Schema& schema,
                                          const CollateOptions& options);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_COLLATE_LAYOUT_H_
