# What `cmake --install` gives: the server, and the C++ SDK as a CMake package.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME server)
install(TARGETS jagfeed-server)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME sdk)
set(libraries client core proto)
if(CUDAToolkit_FOUND)
  list(APPEND libraries kernel)
endif()
foreach(name IN LISTS libraries)
  set_target_properties(jagfeed_${name} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS jagfeed_${name} EXPORT targets
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endforeach()

set(headers ${CMAKE_INSTALL_INCLUDEDIR}/jagfeed)
install(DIRECTORY ../client/cpp/ DESTINATION ${headers}/client
  FILES_MATCHING PATTERN *.h PATTERN internal EXCLUDE)
install(DIRECTORY ../core DESTINATION ${headers}
  FILES_MATCHING PATTERN *.h PATTERN runtime EXCLUDE)
install(DIRECTORY ../proto/jagfeed/v1 DESTINATION ${headers})

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/jagfeed)
configure_file(jagfeed-config.cmake.in jagfeed-config.cmake @ONLY)
write_basic_package_version_file(jagfeed-config-version.cmake
  COMPATIBILITY SameMinorVersion)
install(EXPORT targets NAMESPACE jagfeed:: FILE jagfeed-targets.cmake
  DESTINATION ${package})
install(FILES
  ${CMAKE_CURRENT_BINARY_DIR}/jagfeed-config.cmake
  ${CMAKE_CURRENT_BINARY_DIR}/jagfeed-config-version.cmake
  DESTINATION ${package})
