# Globbed, so that a new algorithm is one file and one table row.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS core/*.cpp ops/*.cpp adapters/*.cpp cpu/*.cpp)
if(NOT OPSEL_WITH_ONEDNN)
  list(FILTER sources EXCLUDE REGEX "/onednn[^/]*$")
endif()

add_library(opsel_dnn STATIC ${sources})
target_include_directories(opsel_dnn PUBLIC "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(opsel_dnn PUBLIC opsel_options hwy::hwy
                      PRIVATE $<$<BOOL:${OPSEL_WITH_ONEDNN}>:DNNL::dnnl>)
target_compile_definitions(opsel_dnn PUBLIC OPSEL_WITH_ONEDNN=$<BOOL:${OPSEL_WITH_ONEDNN}>)

# These two passes of GCC fill the vector registers that the kernels' sums need, with scalars and
# with copies.
set_source_files_properties(cpu/matmul/tile.cpp cpu/matmul/dot_kernel.cpp
  cpu/matmul/shuffle_kernel.cpp PROPERTIES
  COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fno-tree-vectorize;-fno-tree-pre>")

# One Highway target for each dnn::Isa. The baseline is what the compiler's flags already allow.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_definitions(opsel_dnn PUBLIC
    "HWY_DISABLED_TARGETS=(HWY_AVX10_2|HWY_AVX3_SPR|HWY_AVX3_DL|HWY_SSE4|HWY_SSSE3|HWY_SCALAR|HWY_EMU128)")
else()
  # Kernels keep vectors in arrays, which SVE forbids, and -mcpu=native may enable it.
  target_compile_definitions(opsel_dnn PUBLIC HWY_COMPILE_ONLY_STATIC HWY_DISABLED_TARGETS=HWY_ALL_SVE)
endif()

# Tracking the scope of each inlined vector makes the kernels take many times as long to compile.
if(OPSEL_SANITIZERS MATCHES "address")
  file(GLOB_RECURSE kernels cpu/*.cpp)
  set_property(SOURCE ${kernels} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize-address-use-after-scope)
endif()
