#include "jagfeed/core/base/status.h"

#include "absl/strings/cord.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"

namespace jagfeed {
namespace {

constexpr const char* kTransient = "jagfeed/transient";

}  // namespace

absl::Status Transient(absl::Status status) {
  status.SetPayload(kTransient, absl::Cord());
  return status;
}

bool IsTransient(const absl::Status& status) {
  return status.GetPayload(kTransient).has_value();
}

std::string Quoted(absl::string_view text) {
  constexpr size_t kLongest = 200;
  std::string quoted = absl::Utf8SafeCHexEscape(text.substr(0, kLongest));
  // That leaves U+0080 to U+009F, which terminals also obey.
  for (size_t at = 0; (at = quoted.find('\xc2', at)) != std::string::npos;
       ++at) {
    if (const auto code = static_cast<uint8_t>(quoted[at + 1]);
        code >= 0x80 && code < 0xa0)
      quoted.replace(at, 2, absl::StrFormat("\\u%04x", code));
  }
  return absl::StrCat("'", quoted, text.size() > kLongest ? "...'" : "'");
}

absl::Status WithMessage(const absl::Status& status,
                         absl::string_view message) {
  absl::Status reworded(status.code(), message);
  status.ForEachPayload([&](absl::string_view type, const absl::Cord& payload) {
    reworded.SetPayload(type, payload);
  });
  return reworded;
}

}  // namespace jagfeed
