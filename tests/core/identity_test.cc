#include "jagfeed/core/view/identity.h"

#include <set>

#include "absl/strings/escaping.h"
#include "jagfeed/core/plan/order_options.h"
#include "jagfeed/core/store/manifest.h"
#include "jagfeed/core/view/encoding.h"
#include "testing.h"

namespace jagfeed {
namespace {

std::string Hex(const auto& value) {
  return absl::BytesToHexString(Encode(value));
}

// Saved cursors depend on these bytes. tests/fixtures has cursors of every
// operation.
TEST(EncodingTest, NeverChanges) {
  EXPECT_EQ(Hex(Operation(ShuffleOp{0})), "0a020800");
  EXPECT_EQ(Hex(Operation(RangeOp{Index::Range(-1, {}, 2)})), "1a0410012004");
  EXPECT_EQ(Hex(Operation(FieldsOp{{"a", "b"}})), "22060a01610a0162");
  EXPECT_EQ(Hex(Operation(FilterOp{Col("a") < 300})),
            "2a0e0a031201610a051a0308d8044803");
  EXPECT_EQ(Hex(Operation(WindowsOp{8})), "42020808");
  EXPECT_EQ(Hex(MixOptions{.weights = {1}, .rows = 0}),
            "0a08000000000000f03f1800");
  EXPECT_EQ((OrderOptions{
                 OrderOptions::Method::kBucket, 2, 9, 0, {{0, 8}}, {"b", "a"}})
                .Encode(),
            "bucket, batch_size=2, max_tokens=9, pad_to_multiple_of=8, "
            "length_field=a+b");
}

TEST(IdentityTest, TellsApartWhateverGivesOtherBatches) {
  const Field x = {"x", DType::kInt32, {kVaries}};
  const Field y = {"y", DType::kInt8, {}};
  const Identity table = Identity::Of(TableVersion{{x, y}, 5, 77});
  const Operation crop = TransformOp{{{"x", Col("x").RandomCrop({2})[{}]}}};
  const std::vector<Identity::Part> parts = {{table, 5}};
  const MixOptions mix = {{1}};
  const std::vector<Identity> all = {
      table,
      Identity::Of(TableVersion{{x, y}, 5, 78}),
      Identity::Of(TableVersion{{x, y}, 6, 77}),
      Identity::Of(TableVersion{{y, x}, 5, 77}),
      Identity::Of(OutlineSpec{{{x, y}, 5, 77}, {}}),
      table.After(crop, 0),
      table.After(crop, 1),
      Identity::Of(parts, {}, 0),
      Identity::Of(parts, mix, 0),
      Identity::Of(parts, mix, 1)};
  std::set<Digest> digests;
  for (const Identity& identity : all) digests.insert(identity.digest);
  EXPECT_EQ(digests.size(), all.size());

  // Cursors cross epochs, and plain operations are shared among epochs.
  EXPECT_EQ(table.After(crop, 0).fingerprint, table.After(crop, 1).fingerprint);
  EXPECT_EQ(table.After(ShuffleOp{1}, 0).digest,
            table.After(ShuffleOp{1}, 1).digest);
}

TEST(ManifestTest, KeepsAPartAndRefusesADamagedOne) {
  const Manifest part = {
      RandomId(), {{"x", DType::kInt8, {}}}, ShardPart{RandomId(), 1, 3}};
  EXPECT_EQ(Must(Manifest::Parse(part.ToString())).part, part.part);
  for (const ShardPart& bad :
       {ShardPart{RandomId(), 3, 3}, {RandomId(), -1, 3}, {"short", 0, 3}}) {
    EXPECT_THAT(
        Manifest::Parse(Manifest{part.instance, part.schema, bad}.ToString()),
        Fails(absl::StatusCode::kDataLoss, "damaged"));
  }
}

}  // namespace
}  // namespace jagfeed
