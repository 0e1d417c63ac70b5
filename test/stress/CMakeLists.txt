# Timed, so they are no part of the suite. `./dev stress` builds and runs them.
add_executable(opsel_cache_stress EXCLUDE_FROM_ALL cache_stress.cpp)
target_link_libraries(opsel_cache_stress PRIVATE opsel_cache opsel_options)

add_executable(opsel_shapes_stress EXCLUDE_FROM_ALL shapes_stress.cpp)
target_link_libraries(opsel_shapes_stress PRIVATE opsel opsel_options)
