// What each fuzzer defines. Run one with no arguments to go on until it finds a
// fault, or with the file that it then leaves to see that fault again.

#ifndef JAGFEED_TESTS_FUZZ_FUZZER_H_
#define JAGFEED_TESTS_FUZZ_FUZZER_H_

#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace jagfeed {

// Valid inputs to start from. They are made by code, to keep up with formats.
std::vector<std::string> Seeds();

// Returns whether the input was accepted, as every seed must be. Otherwise a
// change of format could leave a fuzzer trying nothing but the first check.
bool Fuzz(absl::string_view input);

inline void Require(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(promise);
}

}  // namespace jagfeed

#endif  // JAGFEED_TESTS_FUZZ_FUZZER_H_
