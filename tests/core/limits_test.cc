#include "jagfeed/core/base/limits.h"

#include "core/stores.h"
#include "jagfeed/core/view/combine.h"

namespace jagfeed {
namespace {

TEST(LimitsTest, RefusesToChunkAVastMixWithoutCountingIt) {
  const ResolvedView mix =
      Must(MixParts({ViewOf(MakeRagged({{1, 2}}))},
                    {.weights = {1}, .rows = kMaxViewRows}, 0));
  EXPECT_THAT(mix.Apply(ChunkOp{1}),
              Fails(absl::StatusCode::kResourceExhausted, "limit"));
}

}  // namespace
}  // namespace jagfeed
