# Built with opsel's tests, or as a project of its own against an installed opsel:
#   cmake -S examples -B build/examples -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.25)
project(opsel_examples C CXX)

if(NOT TARGET opsel::opsel)
  find_package(opsel 0.1 CONFIG REQUIRED)
endif()

add_compile_options(-Wall -Wextra)

foreach(source cached_choice.c own_kernel.c embedded_cache.cpp linear_layer.cpp own_resources.cpp)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE opsel::opsel)
  target_compile_features(${name} PRIVATE c_std_99 cxx_std_17)
endforeach()

option(OPSEL_BUILD_GPT2 "Build the GPT-2 engine, which needs CLI11 and nlohmann_json" ON)
if(OPSEL_BUILD_GPT2)
  add_subdirectory(gpt2)
endif()
