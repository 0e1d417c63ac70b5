include(GoogleTest)

add_library(opsel_test_support STATIC conformance/generators.cpp
  conformance/guarded_memory.cpp conformance/harness.cpp conformance/random_layouts.cpp)
target_link_libraries(opsel_test_support PUBLIC opsel_runtime GTest::gtest_main GTest::gmock)
# Tests spend their time in the library, and compile much faster this way.
target_compile_options(opsel_test_support PUBLIC -O1)

# Makes the program opsel_NAME_test from the sources that match the patterns.
function(opsel_add_test name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  add_executable(opsel_${name}_test ${sources})
  target_link_libraries(opsel_${name}_test PRIVATE opsel_test_support)
  gtest_discover_tests(opsel_${name}_test DISCOVERY_MODE PRE_TEST PROPERTIES LABELS ${name})
endfunction()

opsel_add_test(conformance conformance/conformance_test.cpp ops/*.cpp)
opsel_add_test(cache algo_cache/*_test.cpp)
opsel_add_test(runtime src/*.cpp)
set_source_files_properties(algo_cache/version_test.cpp src/release_test.cpp PROPERTIES
  COMPILE_DEFINITIONS OPSEL_TEST_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
opsel_add_test(core core/*.cpp)
opsel_add_test(api api/*.cpp)
target_link_libraries(opsel_api_test PRIVATE opsel)
opsel_add_test(deployment deployment/*.cpp)
target_link_libraries(opsel_deployment_test PRIVATE opsel)
opsel_add_test(host host/*.cpp)
target_link_libraries(opsel_host_test PRIVATE opsel)

find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)
list(JOIN CMAKE_CROSSCOMPILING_EMULATOR "|" emulator)

# Adds the test FOLDER_NAME for each FOLDER/test_NAME.py. Further arguments are its variables.
function(opsel_add_python_tests folder)
  file(GLOB files CONFIGURE_DEPENDS "${folder}/test_*.py")
  foreach(file IN LISTS files)
    cmake_path(GET file STEM module)
    string(REGEX REPLACE "^test" "${folder}" name "${module}")
    add_test(NAME ${name} COMMAND "${Python3_EXECUTABLE}" -B -m unittest ${module}
             WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/${folder}")
    set_tests_properties(${name} PROPERTIES LABELS ${folder} ENVIRONMENT "${ARGN}")
  endforeach()
endfunction()

opsel_add_python_tests(structure "OPSEL_LIBRARY=$<TARGET_FILE:opsel>" "OPSEL_CMAKE=${CMAKE_COMMAND}")
if(OPSEL_BUILD_CLI)
  # The examples are built beside the command line, and share the harness of its tests.
  set(harness "OPSEL_PROGRAM=$<TARGET_FILE:opsel_cli>" "OPSEL_EMULATOR=${emulator}"
              "PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/cli")
  opsel_add_python_tests(cli ${harness})
  opsel_add_python_tests(examples ${harness})
  opsel_add_python_tests(docs ${harness} "OPSEL_FLATC=$<TARGET_FILE:flatbuffers::flatc>")
endif()
if(TARGET opsel_cuda)
  add_subdirectory(cuda)
endif()
add_subdirectory(stress)
if(OPSEL_SANITIZERS MATCHES "fuzzer")
  add_subdirectory(fuzz)
endif()

# oneDNN's instruction set can be limited only once in a process.
if(OPSEL_WITH_ONEDNN AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_test(NAME conformance_with_onednn_on_avx2 COMMAND opsel_conformance_test --gtest_brief=1)
  set_tests_properties(conformance_with_onednn_on_avx2 PROPERTIES
    ENVIRONMENT "ONEDNN_MAX_CPU_ISA=AVX2;OPSEL_TEST_ISA=avx2")
endif()
