# GoogleTest, built from its source.
set(OPSEL_GOOGLETEST_SOURCE /usr/src/googletest CACHE PATH "A copy of GoogleTest's source")
set(gtest "${OPSEL_GOOGLETEST_SOURCE}/googletest")
set(gmock "${OPSEL_GOOGLETEST_SOURCE}/googlemock")
if(NOT EXISTS "${gtest}/src/gtest-all.cc")
  message(FATAL_ERROR "GoogleTest's source is not in ${OPSEL_GOOGLETEST_SOURCE}. Install Debian's "
                      "or Ubuntu's package googletest, or set OPSEL_GOOGLETEST_SOURCE.")
endif()

add_library(opsel_googletest STATIC
  "${gtest}/src/gtest-all.cc" "${gtest}/src/gtest_main.cc" "${gmock}/src/gmock-all.cc")
target_compile_options(opsel_googletest PRIVATE -O0 INTERFACE -Wno-sign-compare)
# Not SYSTEM, so that they come before the host's version of the same headers.
target_include_directories(opsel_googletest PUBLIC "${gtest}/include" "${gmock}/include"
                           PRIVATE "${gtest}" "${gmock}")
add_library(GTest::gtest_main ALIAS opsel_googletest)
add_library(GTest::gmock ALIAS opsel_googletest)
