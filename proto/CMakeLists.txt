jagfeed_include_as(proto)
find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)

file(GLOB protos CONFIGURE_DEPENDS jagfeed/v1/*.proto)
set(generated ${JAGFEED_INCLUDE_DIR}/jagfeed/v1)
list(TRANSFORM protos REPLACE ".*/(.*)\\.proto" "${generated}/\\1.pb.cc"
     OUTPUT_VARIABLE messages)
set(service ${generated}/service.grpc.pb.cc)
set(headers ${messages} ${service})
list(TRANSFORM headers REPLACE "cc$" "h")
add_custom_command(
  OUTPUT ${messages} ${service} ${headers}
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} ${protos}
          --cpp_out=${JAGFEED_INCLUDE_DIR} --grpc_out=${JAGFEED_INCLUDE_DIR}
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
  DEPENDS ${protos})

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(jagfeed_proto STATIC ${sources} ${messages})
target_link_libraries(jagfeed_proto PUBLIC
  jagfeed_core gRPC::grpc++ OpenSSL::SSL prometheus-cpp::pull
  protobuf::libprotobuf)

# Only the server needs this. The SDK calls methods by name.
add_library(jagfeed_service_base STATIC ${service})
target_link_libraries(jagfeed_service_base PUBLIC jagfeed_proto)
