jagfeed_include_as(server)
find_package(CLI11 CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
add_library(jagfeed_server STATIC ${sources})
target_link_libraries(jagfeed_server PUBLIC
  jagfeed_service_base gRPC::grpc++_reflection spdlog::spdlog)

add_executable(jagfeed-server main.cc)
target_link_libraries(jagfeed-server PRIVATE jagfeed_server CLI11::CLI11)
target_compile_definitions(jagfeed-server PRIVATE
  JAGFEED_VERSION="${PROJECT_VERSION}")
