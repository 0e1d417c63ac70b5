# Builds the package for pip (SKBUILD), or else as an importable folder in the build tree.

if(OPSEL_FETCH_DEPENDENCIES)
  opsel_install_packages("${CMAKE_CURRENT_SOURCE_DIR}/headers.txt" "${OPSEL_DEPENDENCY_DIR}-python")
  if(NOT SKBUILD AND NOT Python_EXECUTABLE)
    cmake_path(REPLACE_FILENAME OPSEL_DEPENDENCY_DIR python OUTPUT_VARIABLE environment)
    opsel_install_packages("${PROJECT_SOURCE_DIR}/test/python/environment.txt" "${environment}")
    set(Python_EXECUTABLE "${environment}/bin/python")
  endif()
endif()
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)
find_path(OPSEL_DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED
          HINTS "${OPSEL_DEPENDENCY_DIR}-python/include")

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(opsel_python NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(opsel_python PRIVATE opsel opsel_options Python::NumPy ${CMAKE_DL_LIBS})
target_include_directories(opsel_python PRIVATE "${PROJECT_SOURCE_DIR}")
target_include_directories(opsel_python SYSTEM PRIVATE "${OPSEL_DLPACK_INCLUDE_DIR}")
set(package "${CMAKE_CURRENT_BINARY_DIR}/opsel")
# No link directories: the module must need only the system's libstdc++.
set_target_properties(opsel_python PROPERTIES OUTPUT_NAME _native
  LIBRARY_OUTPUT_DIRECTORY "${package}" LINK_DIRECTORIES "" INSTALL_RPATH "$ORIGIN/lib")

if(SKBUILD)
  install(TARGETS opsel_python DESTINATION . COMPONENT opsel_python)
  return()
endif()

file(MAKE_DIRECTORY "${package}")
file(GLOB entries CONFIGURE_DEPENDS opsel/*.py* opsel/py.typed opsel/torch)
foreach(entry IN LISTS entries CMAKE_RUNTIME_OUTPUT_DIRECTORY)
  cmake_path(GET entry FILENAME name)
  file(CREATE_LINK "${entry}" "${package}/${name}" SYMBOLIC)
endforeach()

if(OPSEL_BUILD_TESTS)
  add_test(NAME python COMMAND Python::Interpreter -B -m pytest --ignore=outside
           WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}/test/python")
  set_tests_properties(python PROPERTIES ENVIRONMENT "PYTHONPATH=${CMAKE_CURRENT_BINARY_DIR}")
endif()
