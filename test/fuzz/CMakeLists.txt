# libFuzzer programs. `./dev fuzz` builds them with Clang and the fuzz preset, and runs them.
foreach(name cache problem)
  add_executable(opsel_${name}_fuzzer ${name}_fuzzer.cpp)
  target_link_libraries(opsel_${name}_fuzzer PRIVATE opsel_runtime)
  target_link_options(opsel_${name}_fuzzer PRIVATE -fsanitize=fuzzer)
endforeach()
