#include "jagfeed/core/base/status.h"

#include <map>
#include <utility>
#include "absl/strings/cord.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace jagfeed {
namespace {

constexpr const char* kTransient = "jagfeed/transient";

// The characters beyond ASCII that a terminal obeys, in UTF-8, each with its
// escape. They are the C1 controls, and those that reorder a line.
const std::map<std::string, std::string>& WideControls() {
  static const auto* const escapes = [] {
    auto* const all = new std::map<std::string, std::string>();
    for (const auto& [first, last] :
         {std::pair(0x80, 0x9f), {0x202a, 0x202e}, {0x2066, 0x2069}}) {
      for (int code = first; code <= last; ++code) {
        const std::string escape = absl::StrFormat("\\u%04x", code);
        if (std::string raw; absl::CUnescape(escape, &raw))
          all->emplace(raw, escape);
      }
    }
    return all;
  }();
  return *escapes;
}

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
  absl::StrReplaceAll(WideControls(), &quoted);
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
