# How opsel's own code is compiled. None of it reaches a project that links the library.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# -O3 doubles the build time, and the kernels unroll by hand where it matters.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
# For a project that includes opsel and names no build type.
add_compile_options("$<$<CONFIG:>:-O2>")

add_library(opsel_options INTERFACE)
# Contraction is off so that a kernel's bits follow its source, not the compiler's inlining.
target_compile_options(opsel_options INTERFACE
  "$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wno-psabi;-ffp-contract=off;-fno-math-errno>")

if(OPSEL_SANITIZERS)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:C,CXX>:-fsanitize=${OPSEL_SANITIZERS};-fno-sanitize-recover=all>")
  add_link_options("-fsanitize=${OPSEL_SANITIZERS}")
endif()
