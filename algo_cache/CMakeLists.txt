# Generated at build time, because the header is tied to the exact version of FlatBuffers.
set(generated "${CMAKE_CURRENT_BINARY_DIR}/generated")
add_custom_command(
  OUTPUT "${generated}/cache_generated.h"
  COMMAND flatbuffers::flatc --cpp -o "${generated}" "${CMAKE_CURRENT_SOURCE_DIR}/cache.fbs"
  DEPENDS cache.fbs
  VERBATIM)

add_library(opsel_cache STATIC
  cache_file.cpp file.cpp image.cpp image_writer.cpp store.cpp "${generated}/cache_generated.h")
set_target_properties(opsel_cache PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features(opsel_cache PUBLIC cxx_std_20)
target_compile_definitions(opsel_cache PRIVATE XXH_INLINE_ALL)
target_include_directories(opsel_cache PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}/..")
target_include_directories(opsel_cache SYSTEM PRIVATE
  "${generated}" "${OPSEL_XXHASH_INCLUDE_DIR}"
  $<TARGET_PROPERTY:flatbuffers::flatbuffers,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(opsel_cache PRIVATE opsel_options fmt::fmt-header-only)
