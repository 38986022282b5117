add_executable(verbs EXCLUDE_FROM_ALL verbs.cc)
target_link_libraries(verbs PRIVATE jagfeed::client)
