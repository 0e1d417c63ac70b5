cmake_minimum_required(VERSION 3.25)
project(opsel VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "A DNN operator runtime that selects algorithms")

option(OPSEL_WITH_ONEDNN "Build the oneDNN algorithms" ON)
option(OPSEL_BUILD_CLI "Build the command line" ON)
option(OPSEL_BUILD_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
set(OPSEL_SANITIZERS "" CACHE STRING "A value for -fsanitize, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

include(cmake/Dependencies.cmake)
include(cmake/Options.cmake)

add_subdirectory(algo_cache)
add_subdirectory(dnn)
add_subdirectory(src)
if(OPSEL_BUILD_CLI)
  add_subdirectory(tools/cli)
endif()
if(OPSEL_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
