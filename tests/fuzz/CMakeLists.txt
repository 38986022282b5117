# Every build lists the objects, so that clang-tidy knows their flags.
function(jagfeed_fuzz_objects name)
  jagfeed_test_objects(${name}_objects ${name}.cc)
  target_include_directories(${name}_objects PRIVATE ..)
  target_link_libraries(${name}_objects PUBLIC ${ARGN})
endfunction()

function(jagfeed_fuzzer name runs library)
  jagfeed_fuzz_objects(${name}_fuzzer ${library})
  if(NOT JAGFEED_SANITIZE MATCHES fuzzer)
    return()
  endif()
  add_executable(${name}_fuzzer EXCLUDE_FROM_ALL
    $<TARGET_OBJECTS:${name}_fuzzer_objects> $<TARGET_OBJECTS:fuzzer_objects>)
  target_link_libraries(${name}_fuzzer PRIVATE ${library} GTest::gmock)
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  add_dependencies(checks ${name}_fuzzer)
  add_test(NAME fuzz.${name}
    COMMAND ${name}_fuzzer -seed=1 -runs=${runs} -timeout=60 -verbosity=0)
  set_tests_properties(fuzz.${name} PROPERTIES TIMEOUT 240)
endfunction()

jagfeed_fuzz_objects(fuzzer jagfeed_core)
jagfeed_fuzzer(text 50000 jagfeed_core)
jagfeed_fuzzer(files 8000 jagfeed_core)
jagfeed_fuzzer(reply 10000 jagfeed_proto)
jagfeed_fuzzer(request 2000 jagfeed_server)
