find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# Built only on request, so that the demo starts sooner.
add_custom_target(checks)

function(jagfeed_test_suite folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_executable(${folder}_test EXCLUDE_FROM_ALL ${sources})
  target_include_directories(${folder}_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${folder}_test PRIVATE GTest::gmock_main ${ARGN})
  # Test code is slow to optimise, and does little work.
  target_compile_options(${folder}_test PRIVATE -O0)
  gtest_discover_tests(${folder}_test DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 120)
  add_dependencies(checks ${folder}_test)
endfunction()

jagfeed_test_suite(core jagfeed_core)
jagfeed_test_suite(server jagfeed_server)
jagfeed_test_suite(client jagfeed::client jagfeed_server)

add_executable(quickstart EXCLUDE_FROM_ALL ../examples/quickstart.cc)
target_link_libraries(quickstart PRIVATE jagfeed::client)
add_dependencies(checks quickstart)
add_dependencies(client_test quickstart)
target_compile_definitions(client_test PRIVATE
  QUICKSTART_PATH="$<TARGET_FILE:quickstart>")
