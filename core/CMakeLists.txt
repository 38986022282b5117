jagfeed_include_as(core)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
if(CUDAToolkit_FOUND)
  list(FILTER sources EXCLUDE REGEX "/cuda/without_toolkit\\.cc$")
else()
  list(FILTER sources EXCLUDE REGEX "/cuda/runtime/[^/]*$")
endif()
add_library(jagfeed_core STATIC ${sources})
target_compile_features(jagfeed_core PUBLIC cxx_std_20)
target_include_directories(jagfeed_core
  PUBLIC $<BUILD_INTERFACE:${JAGFEED_INCLUDE_DIR}>
  PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(jagfeed_core PUBLIC
  absl::cleanup absl::function_ref absl::inlined_vector absl::status
  absl::statusor absl::str_format absl::strings Threads::Threads)

if(CUDAToolkit_FOUND)
  # A library of its own, so that tests can link a simulation in its place.
  add_library(jagfeed_kernel STATIC cuda/runtime/launch.cu)
  target_include_directories(jagfeed_kernel PRIVATE ${JAGFEED_INCLUDE_DIR})
  target_link_libraries(jagfeed_kernel PRIVATE absl::statusor)
  target_compile_options(jagfeed_kernel PRIVATE
    --expt-relaxed-constexpr --fmad=false -Xcompiler=-fvisibility=hidden)
  # The static runtime loads the driver only when it is first called, and cannot
  # clash with a framework's.
  target_link_libraries(jagfeed_core PRIVATE jagfeed_kernel CUDA::cudart_static)
endif()
