#include <array>

#include "jagfeed/core/base/limits.h"
#include "jagfeed/proto/row_stream.h"
#include "testing.h"

namespace jagfeed {
namespace {

TEST(RowDecoderTest, TakesNoMemoryForRowsThatNeverCome) {
  // An empty header, and the start of a step.
  const std::array<int64_t, 6> words = {0, kMaxBatchRows};
  wire::ByteWriter reply(nullptr);
  reply.Write(AsBytes(words));
  wire::RowDecoder decoder(
      [&reply](grpc::ByteBuffer& message) { return reply.Take(message); });
  Must(decoder.ReadHeader());
  Step step;
  EXPECT_THAT(decoder.NextStep(step),
              Fails(absl::StatusCode::kInternal, "it ends inside a step"));
  EXPECT_LT(step.row_ids.capacity(), 100'000);
}

}  // namespace
}  // namespace jagfeed
