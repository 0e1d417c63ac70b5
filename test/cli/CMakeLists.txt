foreach(name caches inspection tune workloads)
  add_test(NAME cli_${name} COMMAND Python3::Interpreter -B -m unittest test_${name}
           WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(cli_${name} PROPERTIES ENVIRONMENT "OPSEL_PROGRAM=$<TARGET_FILE:opsel_cli>")
endforeach()
