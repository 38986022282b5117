#include "jagfeed/core/tensor/device.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed {

absl::StatusOr<Device> Device::Parse(absl::string_view text) {
  if (text == "cpu") return Device();
  if (text == "cuda") return Cuda();
  absl::string_view digits = text;
  if (int ordinal = 0; absl::ConsumePrefix(&digits, "cuda:") &&
                       std::ranges::all_of(digits, absl::ascii_isdigit) &&
                       absl::SimpleAtoi(digits, &ordinal)) {
    return Cuda(ordinal);
  }
  return InvalidArgument("device ", Quoted(text),
                         " is not 'cpu', 'cuda' or 'cuda:N'");
}

std::string Device::ToString() const {
  if (!is_gpu) return "cpu";
  return ordinal == kCurrent ? "cuda" : absl::StrCat("cuda:", ordinal);
}

}  // namespace jagfeed
