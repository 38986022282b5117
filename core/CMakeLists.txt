jagfeed_include_as(core)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(jagfeed_core STATIC ${sources})
target_compile_features(jagfeed_core PUBLIC cxx_std_20)
target_include_directories(jagfeed_core
  PUBLIC ${JAGFEED_INCLUDE_DIR}
  PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(jagfeed_core PUBLIC
  absl::cleanup absl::function_ref absl::inlined_vector absl::status
  absl::statusor absl::str_format absl::strings Threads::Threads)
