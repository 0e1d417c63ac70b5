file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(opsel_runtime STATIC ${sources})
# Header-only spdlog has a registry of its own, apart from any in the host.
target_link_libraries(opsel_runtime PUBLIC opsel_dnn opsel_cache Threads::Threads
                      PRIVATE fmt::fmt-header-only ${CMAKE_DL_LIBS})
set_source_files_properties(cuda_loader.cpp PROPERTIES
  COMPILE_DEFINITIONS OPSEL_VERSION="${PROJECT_VERSION}")
target_include_directories(opsel_runtime SYSTEM PRIVATE
  $<TARGET_PROPERTY:spdlog::spdlog_header_only,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(opsel_runtime PRIVATE SPDLOG_FMT_EXTERNAL SPDLOG_DISABLE_DEFAULT_LOGGER)

file(GLOB api_sources CONFIGURE_DEPENDS api/*.cpp)
add_library(opsel SHARED ${api_sources})
add_library(opsel::opsel ALIAS opsel)
target_link_libraries(opsel PRIVATE opsel_runtime)
target_include_directories(opsel PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_compile_definitions(opsel PRIVATE OPSEL_VERSION="${PROJECT_VERSION}")
# nodelete: after dlclose, workers and thread-local destructors may still need the code.
target_link_options(opsel PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map" "LINKER:-z,nodelete")
set_target_properties(opsel PROPERTIES
  VERSION "${PROJECT_VERSION}"
  SOVERSION "${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}"
  LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map")
if(OPSEL_FETCH_DEPENDENCIES)
  opsel_use_bundle(opsel)
endif()
