jagfeed_include_as(client)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(jagfeed_client STATIC ${sources})
add_library(jagfeed::client ALIAS jagfeed_client)
target_link_libraries(jagfeed_client
  PUBLIC jagfeed_core absl::time
  PRIVATE jagfeed_proto)
