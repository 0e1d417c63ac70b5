find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)
foreach(name gpt2 samples)
  add_test(NAME examples_${name} COMMAND Python3::Interpreter -B -m unittest test_${name}
           WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  # The examples are built beside the command line, and share the harness of its tests.
  set_tests_properties(examples_${name} PROPERTIES ENVIRONMENT
    "OPSEL_PROGRAM=$<TARGET_FILE:opsel_cli>;PYTHONPATH=${PROJECT_SOURCE_DIR}/test/cli")
endforeach()
