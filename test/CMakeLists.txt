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
target_compile_definitions(opsel_cache_test PRIVATE OPSEL_TEST_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
opsel_add_test(runtime src/*.cpp)
opsel_add_test(core core/*.cpp)
opsel_add_test(api api/*.cpp)
target_link_libraries(opsel_api_test PRIVATE opsel)
opsel_add_test(deployment deployment/*.cpp)
target_link_libraries(opsel_deployment_test PRIVATE opsel)
opsel_add_test(host host/*.cpp)
target_link_libraries(opsel_host_test PRIVATE opsel)

find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)
foreach(name structure setup)
  add_test(NAME ${name}
           COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/structure/test_${name}.py")
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "OPSEL_LIBRARY=$<TARGET_FILE:opsel>;OPSEL_CMAKE=${CMAKE_COMMAND}")
endforeach()

if(OPSEL_BUILD_CLI)
  add_subdirectory(cli)
  add_subdirectory(examples)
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
