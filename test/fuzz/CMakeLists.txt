# libFuzzer programs. `./dev fuzz` builds them with Clang and the fuzz preset, and runs them.
foreach(name cache problem)
  add_executable(opsel_${name}_fuzzer ${name}_fuzzer.cpp)
  target_link_libraries(opsel_${name}_fuzzer PRIVATE opsel_runtime)
  target_link_options(opsel_${name}_fuzzer PRIVATE -fsanitize=fuzzer)
endforeach()

# The fuzzers plan but never execute, and instrumented kernels take many minutes to compile.
get_target_property(sources opsel_dnn SOURCES)
foreach(source IN LISTS sources)
  file(STRINGS "${source}" is_kernel REGEX "hwy/foreach_target.h")
  if(is_kernel)
    set_property(SOURCE "${source}" TARGET_DIRECTORY opsel_dnn APPEND PROPERTY COMPILE_OPTIONS
                 -fno-sanitize=all -g0)
  endif()
endforeach()
