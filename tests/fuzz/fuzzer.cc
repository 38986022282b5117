// libFuzzer's entry points.

#include "fuzz/fuzzer.h"

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "jagfeed/core/base/memory_budget.h"
#include "jagfeed/core/tensor/buffer.h"

// libFuzzer takes seeds only from files, so they are put beside the program.
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  jagfeed::Buffer::Budget().set_limit(4 << 20);
  const std::string folder = absl::StrCat(**argv, ".seeds");
  std::filesystem::create_directory(folder);
  std::vector<std::string> paths;
  for (const std::string& seed : jagfeed::Seeds()) {
    paths.push_back(absl::StrCat(folder, "/", paths.size()));
    std::ofstream(paths.back(), std::ios::binary) << seed;
    jagfeed::Require(jagfeed::Fuzz(seed),
                     absl::StrCat(paths.back(), " is refused").c_str());
  }
  static std::string flag = "-seed_inputs=" + absl::StrJoin(paths, ",");
  static std::vector<char*> arguments(*argv, *argv + *argc);
  arguments.insert(arguments.end(), {flag.data(), nullptr});
  ++*argc;
  *argv = arguments.data();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  jagfeed::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
