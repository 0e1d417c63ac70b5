cmake_minimum_required(VERSION 3.25)
project(host C)

include(FetchContent)
FetchContent_Declare(opsel GIT_REPOSITORY "${OPSEL_URL}" GIT_TAG main)
FetchContent_MakeAvailable(opsel)

add_executable(host ../c_host.c ../check_algorithms.c)
target_link_libraries(host PRIVATE opsel::opsel)

if(DEFINED spdlog_DIR OR DEFINED dnnl_DIR)
  message(FATAL_ERROR "opsel's libraries would be found in place of the host's")
endif()
