#include <utility>

#include "jagfeed/core/base/status.h"
#include "jagfeed/core/view/sources.h"

namespace jagfeed {
namespace {

class ConvertedSource final : public FieldSource {
 public:
  ConvertedSource(const SourcePtr& input, Conversion conversion)
      : FieldSource(conversion.output(), input->shape(), {input}),
        conversion_(std::move(conversion)) {}

  void Measure(RowIds rows, std::span<int64_t> extents) const override {
    input().Measure(rows, extents);
  }

  Cuts FindCuts(RowIds rows) const override { return input().FindCuts(rows); }

  absl::Status ReadWindows(RowIds rows, Windows windows,
                           ValueSink& sink) const override {
    ConvertingSink converting(conversion_, sink);
    JAGFEED_RETURN_IF_ERROR(input().ReadWindows(rows, windows, converting));
    const absl::Status status = converting.Finish();
    if (status.ok()) return status;
    const size_t rank = shape().rank();
    size_t row = 0;
    for (int64_t left = converting.misfit();
         (left -= ElementsIn(windows.subspan(row * rank, rank))) >= 0;) {
      ++row;
    }
    return Within(status, "row ", rows[row]);
  }

 private:
  const Conversion conversion_;
};

}  // namespace

SourcePtr Converted(SourcePtr input, Conversion conversion) {
  if (conversion.empty()) return input;
  return std::make_shared<ConvertedSource>(input, std::move(conversion));
}

}  // namespace jagfeed
