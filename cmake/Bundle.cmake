# Gives libopsel private copies of the shared libraries that it takes from conda-forge, in the build
# tree as in the installed one. Their file names and all their symbols are changed, so that a host
# with its own oneDNN or Highway never binds to ours, nor we to its, whichever is loaded first.

set(tools "${OPSEL_DEPENDENCY_DIR}/../bundling")
cmake_path(NORMAL_PATH tools)
opsel_install_packages("${CMAKE_CURRENT_LIST_DIR}/bundling.txt" "${tools}")
set(patchelf "${tools}/bin/patchelf")
set(work "${PROJECT_BINARY_DIR}/bundle")

set(libraries hwy::hwy)
if(OPSEL_WITH_ONEDNN)
  list(APPEND libraries DNNL::dnnl)
endif()

set(symbols __cxa_call_terminate)
set(cxx_versions CXXABI_1.3.15)
foreach(library IN LISTS libraries)
  get_target_property(original ${library} LOCATION)
  execute_process(COMMAND "${CMAKE_NM}" --dynamic "${original}"
                  OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL " [BDRTVWu] [^@\n]+" defined "${table}")
  list(TRANSFORM defined REPLACE "^ . " "")
  list(APPEND symbols ${defined})
  string(REGEX MATCHALL "(GLIBCXX|CXXABI)_[0-9.]+" needed "${table}")
  list(APPEND cxx_versions ${needed})
endforeach()
list(REMOVE_DUPLICATES symbols)
list(TRANSFORM symbols REPLACE ".+" "\\0 opsel_private_\\0\n")
string(JOIN "" renames ${symbols})
file(CONFIGURE OUTPUT "${work}/renames.txt" CONTENT "${renames}")

# The copies were built for a libstdc++ newer than many systems', but use one small function of it.
# This stand-in has that function, and passes the rest on to the system's. A second libstdc++ in
# the process would be 24 MB, and half bound to the first.
list(REMOVE_DUPLICATES cxx_versions)
list(TRANSFORM cxx_versions APPEND " {}\;\n")
string(JOIN "" nodes ${cxx_versions})
string(REPLACE "CXXABI_1.3.15 {}" "CXXABI_1.3.15 { global: opsel_private_*; local: *; }"
       nodes "${nodes}")
file(CONFIGURE OUTPUT "${work}/cxxabi.map" CONTENT "${nodes}")
add_library(opsel_cxxabi SHARED "${CMAKE_CURRENT_LIST_DIR}/cxxabi.cpp")
target_link_options(opsel_cxxabi PRIVATE "LINKER:--version-script=${work}/cxxabi.map")
set_target_properties(opsel_cxxabi PROPERTIES
  OUTPUT_NAME "opsel_cxxabi-${PROJECT_VERSION}"
  LINK_DEPENDS "${work}/cxxabi.map"
  LINK_DIRECTORIES "")

set(OPSEL_BUNDLED_FILES "$<TARGET_FILE:opsel_cxxabi>")
set(replacements "")
foreach(library IN LISTS libraries)
  string(REGEX REPLACE ".*::(.*)" "libopsel_\\1-${PROJECT_VERSION}.so" name "${library}")
  set(copy "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${name}")
  add_custom_command(
    OUTPUT "${copy}"
    COMMAND "${patchelf}" --rename-dynamic-symbols "${work}/renames.txt"
            --output "${copy}" "$<TARGET_FILE:${library}>"
    COMMAND "${patchelf}" --set-soname "${name}" "${copy}"
    COMMAND "${patchelf}" --replace-needed libstdc++.so.6 "$<TARGET_FILE_NAME:opsel_cxxabi>"
            "${copy}"
    DEPENDS "$<TARGET_FILE:${library}>" "${work}/renames.txt" opsel_cxxabi
    COMMENT "Making the private copy ${name}"
    VERBATIM)
  list(APPEND OPSEL_BUNDLED_FILES "${copy}")
  list(APPEND replacements --replace-needed "$<TARGET_SONAME_FILE_NAME:${library}>" "${name}")
endforeach()
add_custom_target(opsel_bundle DEPENDS ${OPSEL_BUNDLED_FILES})

# Makes a shared library of this folder use the private copies, which lie beside it.
function(opsel_use_bundle target)
  add_dependencies(${target} opsel_bundle)
  set_target_properties(${target} PROPERTIES
    INSTALL_RPATH "$ORIGIN" BUILD_WITH_INSTALL_RPATH ON LINK_DIRECTORIES "")
  add_custom_command(
    TARGET ${target} POST_BUILD
    COMMAND ${OPSEL_RENAME_COMMAND} "$<TARGET_FILE:${target}>"
    COMMAND ${OPSEL_REPLACE_COMMAND} "$<TARGET_FILE:${target}>"
    VERBATIM)
endfunction()
set(OPSEL_RENAME_COMMAND "${patchelf}" --rename-dynamic-symbols "${work}/renames.txt")
set(OPSEL_REPLACE_COMMAND "${patchelf}" ${replacements})

# The licences of all that is bundled or compiled in. conda leaves them in its package cache, which
# may be emptied at any time, so they are kept with the libraries.
set(OPSEL_LICENCES "${OPSEL_DEPENDENCY_DIR}/opsel-licences")
foreach(package cli11 flatbuffers fmt indicators libhwy nlohmann_json onednn spdlog xxhash)
  if(NOT EXISTS "${OPSEL_LICENCES}/${package}")
    file(GLOB record "${OPSEL_DEPENDENCY_DIR}/conda-meta/${package}-*.json")
    file(READ "${record}" record)
    string(JSON extracted GET "${record}" extracted_package_dir)
    file(COPY "${extracted}/info/licenses/" DESTINATION "${OPSEL_LICENCES}/${package}")
  endif()
endforeach()
