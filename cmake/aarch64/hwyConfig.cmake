# Highway from its headers alone, which is enough for one static target.
find_path(OPSEL_HWY_INCLUDE_DIR hwy/highway.h REQUIRED)
add_library(hwy::hwy INTERFACE IMPORTED)
target_include_directories(hwy::hwy INTERFACE "${OPSEL_HWY_INCLUDE_DIR}")
target_compile_definitions(hwy::hwy INTERFACE HWY_HEADER_ONLY)
