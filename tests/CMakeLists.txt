find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# Built only on request, so that the demo starts sooner.
add_custom_target(checks)

function(jagfeed_test_objects name)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${ARGN})
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC GTest::gmock_main)
  # Test code is slow to optimise, and does little work.
  target_compile_options(${name} PRIVATE -O0)
  if(JAGFEED_SANITIZE MATCHES fuzzer)
    target_compile_options(${name} PRIVATE -fno-sanitize=fuzzer-no-link)
  endif()
endfunction()

function(jagfeed_test_program name)
  add_executable(${name}_test EXCLUDE_FROM_ALL)
  target_link_libraries(${name}_test PRIVATE ${ARGN})
  gtest_discover_tests(${name}_test TEST_PREFIX ${name}.
    NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 240)
  add_dependencies(checks ${name}_test)
endfunction()

function(jagfeed_test_suite folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  jagfeed_test_objects(${folder}_cases ${sources})
  target_link_libraries(${folder}_cases PUBLIC ${ARGN})
  jagfeed_test_program(${folder} ${folder}_cases)
endfunction()

if(JAGFEED_SANITIZE STREQUAL thread)
  # TSan cannot see the locks inside the system's gRPC, so it checks only what uses none.
  jagfeed_test_objects(thread_cases
    core/crash_test.cc core/store_test.cc core/threads_test.cc
    server/cache_test.cc ../server/cache.cc)
  target_link_libraries(thread_cases PUBLIC jagfeed_core)
  jagfeed_test_program(thread thread_cases)
  return()
endif()

jagfeed_test_suite(core jagfeed_core)
jagfeed_test_suite(server jagfeed_server)
jagfeed_test_suite(client jagfeed::client jagfeed_server)
jagfeed_test_suite(cuda jagfeed::client jagfeed_server)

add_subdirectory(fuzz)

if(CUDAToolkit_FOUND)
  target_sources(cuda_cases PRIVATE cuda/toolkit/stream_test.cc)
  target_link_libraries(cuda_cases PRIVATE CUDA::toolkit)

  # An object file takes precedence over the libraries that it replaces.
  add_library(simulated_cuda OBJECT EXCLUDE_FROM_ALL cuda/simulation/simulated_cuda.cc)
  target_link_libraries(simulated_cuda PRIVATE jagfeed_core CUDA::toolkit)
  jagfeed_test_program(simulated cuda_cases simulated_cuda)

  # For the Python tests: the server and the extension, on simulated GPUs.
  if(TARGET _native)
    add_executable(simulated_server EXCLUDE_FROM_ALL $<TARGET_OBJECTS:jagfeed-server>)
    target_link_libraries(simulated_server PRIVATE simulated_cuda jagfeed_server)
    add_library(simulated_native MODULE EXCLUDE_FROM_ALL $<TARGET_OBJECTS:_native>)
    target_link_libraries(simulated_native PRIVATE simulated_cuda jagfeed::client nanobind-static)
    add_dependencies(checks simulated_server simulated_native)
  endif()
endif()

add_executable(quickstart EXCLUDE_FROM_ALL ../examples/quickstart.cc)
target_link_libraries(quickstart PRIVATE jagfeed::client)
add_dependencies(checks quickstart)
add_dependencies(client_test quickstart)
target_compile_definitions(client_cases PRIVATE
  QUICKSTART_PATH="$<TARGET_FILE:quickstart>")

if(NOT JAGFEED_SANITIZE)
  add_dependencies(checks jagfeed-server)
  add_test(NAME install
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install/run ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR}
            -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER} "-DCMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH}")
  set_tests_properties(install PROPERTIES TIMEOUT 240)
endif()
