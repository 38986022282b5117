// A small dataset with a field of each kind of index.

#ifndef JAGFEED_TESTS_FUZZ_SAMPLE_H_
#define JAGFEED_TESTS_FUZZ_SAMPLE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "jagfeed/core/store/store.h"
#include "testing.h"

namespace jagfeed {

inline Manifest SampleManifest() {
  return {std::string(32, 'a'),
          {{"x", DType::kInt32, {kVaries}},
           {"y", DType::kFloat32, {}},
           {"z", DType::kUint8, {kVaries, kVaries, 2}}}};
}

// Adds four rows.
inline void PushSample(Store& store, const std::string& push_id) {
  const Ragged x = MakeRagged({{1, 2, 3}, {}, {4}, {5, 6, 7, 8, -9}});
  const std::vector<float> y = {0.5, -1, 3, 1e30};
  const std::vector<int64_t> z_extents = {1, 2, 0, 3, 2, 2, 1, 1};
  const std::string z = "fourteen bytes";
  Must(store.Push(push_id, [&](Appender& appender) {
    Must(appender.Add({"x", x.dtype, x.shape, x.extents, x.values.span()}));
    Must(appender.Add({"y", DType::kFloat32, {4}, {}, AsBytes(y)}));
    return appender.Add(
        {"z", DType::kUint8, {4, kVaries, kVaries, 2}, z_extents, AsBytes(z)});
  }));
}

}  // namespace jagfeed

#endif  // JAGFEED_TESTS_FUZZ_SAMPLE_H_
