cmake_minimum_required(VERSION 3.25)
project(jagfeed VERSION 0.1.0 LANGUAGES C CXX)

option(JAGFEED_TESTS "Build the C++ tests and examples" OFF)
option(JAGFEED_CUDA "Support GPUs, if the CUDA Toolkit is found" ON)
set(JAGFEED_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

function(jagfeed_cxx_options)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${ARGV}>")
endfunction()

# Without contraction, floats come out the same on every CPU and GPU.
jagfeed_cxx_options(-Wall -Wextra -ffp-contract=off)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC 12 reports these wrongly inside its own standard library.
  jagfeed_cxx_options(-Wno-restrict -Wno-maybe-uninitialized)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # Some conditions use & on purpose, to have no branch.
  jagfeed_cxx_options(-Wno-bitwise-instead-of-logical)
endif()
if(JAGFEED_SANITIZE)
  jagfeed_cxx_options(-fsanitize=${JAGFEED_SANITIZE} -fno-sanitize-recover=all)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${JAGFEED_SANITIZE})
endif()

if(JAGFEED_CUDA)
  include(CheckLanguage)
  if(NOT CMAKE_CUDA_COMPILER)  # It may have been installed since the last run.
    unset(CMAKE_CUDA_COMPILER CACHE)
  endif()
  check_language(CUDA)
endif()
if(JAGFEED_CUDA AND CMAKE_CUDA_COMPILER)
  # Newer GPUs compile the PTX of the last.
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90 CACHE STRING "The GPUs to compile for")
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)
  enable_language(CUDA)
  # Or else CMake 3.25.1 fails over nvToolsExt, which CUDA 13 no longer has.
  set(CMAKE_MINIMUM_REQUIRED_VERSION 3.24)
  find_package(CUDAToolkit 12.5)
  # Debian 12's CMake is one patch release short of knowing this.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()
if(NOT CUDAToolkit_FOUND)
  message(STATUS "Building without support for GPUs")
endif()

find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)  # It finds the Protobuf that it was built with.

# Headers are included by the paths that they have when installed.
set(JAGFEED_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
function(jagfeed_include_as name)
  file(MAKE_DIRECTORY ${JAGFEED_INCLUDE_DIR}/jagfeed)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}
       ${JAGFEED_INCLUDE_DIR}/jagfeed/${name} SYMBOLIC)
endfunction()

add_subdirectory(core)
add_subdirectory(proto)
add_subdirectory(server)
add_subdirectory(client/cpp)
add_subdirectory(packaging)
if(SKBUILD)  # Built by pip.
  add_subdirectory(client/python)
endif()
if(JAGFEED_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
