find_package(Python 3.10 COMPONENTS Interpreter Development.Module REQUIRED)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cc)
nanobind_add_module(_native NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_native PRIVATE jagfeed::client)
# Keeps our symbols apart from those of other extensions in the process.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)

nanobind_add_stub(native_stub MODULE _native OUTPUT _native.pyi
  PYTHON_PATH $<TARGET_FILE_DIR:_native> DEPENDS _native)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME python)
install(TARGETS _native jagfeed-server DESTINATION jagfeed)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_native.pyi DESTINATION jagfeed)
install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY
  COMMAND [[${Python_EXECUTABLE}]] [[${PROJECT_SOURCE_DIR}/packaging/isolate.py]]
          jagfeed.libs jagfeed/$<TARGET_FILE_NAME:_native> jagfeed/jagfeed-server
  WORKING_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}\")")
