# A user's project, which knows only the installed package.
cmake_minimum_required(VERSION 3.25)
project(user LANGUAGES CXX)
find_package(jagfeed 0.1 CONFIG REQUIRED)

# No installed header may include one that is generated, or left behind.
file(GLOB_RECURSE headers ${jagfeed_ROOT}/*.h)
list(TRANSFORM headers REPLACE "(.+)" "#include \"\\1\"\n")
file(WRITE ${PROJECT_BINARY_DIR}/headers.cc ${headers})

add_executable(quickstart ../../examples/quickstart.cc ${PROJECT_BINARY_DIR}/headers.cc)
target_link_libraries(quickstart PRIVATE jagfeed::client)
