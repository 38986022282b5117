// The bytes that stand for an operation in a view's fingerprint. Saved cursors
// depend on them, so a value's encoding must never change. A new member takes a
// new tag, and is left out while it has its default. docs/format.md has the
// rules.

#ifndef JAGFEED_CORE_VIEW_ENCODING_H_
#define JAGFEED_CORE_VIEW_ENCODING_H_

#include <string>

#include "jagfeed/core/view/operation.h"

namespace jagfeed {

std::string Encode(const Operation& operation);
std::string Encode(const MixOptions& mix);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_VIEW_ENCODING_H_
