# Installs pinned conda-forge packages into a folder. Include it, or run it as a script:
#   cmake -DSPECS=list.txt -DPREFIX=folder -P cmake/Conda.cmake

set(OPSEL_MICROMAMBA_RELEASE
    "https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0"
    CACHE STRING "Where to fetch micromamba from when no conda client is on PATH")

function(opsel_fetch_micromamba destination)
  cmake_host_system_information(RESULT processor QUERY OS_PLATFORM)
  string(REPLACE "x86_64" "64" processor "${processor}")
  set(url "${OPSEL_MICROMAMBA_RELEASE}/micromamba-linux-${processor}")
  set(download "${destination}.download")
  file(DOWNLOAD "${url}.sha256" "${download}" STATUS status TLS_VERIFY ON INACTIVITY_TIMEOUT 20)
  if(status MATCHES "^0;")
    file(READ "${download}" published LIMIT 64)
    file(DOWNLOAD "${url}" "${download}" STATUS status TLS_VERIFY ON INACTIVITY_TIMEOUT 20)
    file(SHA256 "${download}" actual)
    string(STRIP "${published}" published)
    if(status MATCHES "^0;" AND NOT actual STREQUAL published)
      set(status "1;checksum mismatch")
    endif()
  endif()
  if(NOT status MATCHES "^0;")
    file(REMOVE "${download}")
    list(GET status 1 cause)
    # The leading space stops CMake from wrapping the line.
    message(FATAL_ERROR " Install micromamba, mamba or conda: fetching micromamba failed (${cause})")
  endif()
  file(CHMOD "${download}" PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
  file(RENAME "${download}" "${destination}")
endfunction()

function(opsel_install_packages specs_file prefix)
  file(STRINGS "${specs_file}" specs REGEX "^[^#]")
  get_filename_component(parent "${prefix}" DIRECTORY)
  file(LOCK "${prefix}.lock" GUARD FUNCTION)
  set(stamp "${prefix}/opsel-specs.txt")
  if(EXISTS "${stamp}")
    file(READ "${stamp}" installed)
    if(installed STREQUAL specs)
      return()
    endif()
  endif()

  find_program(client NAMES micromamba mamba conda PATHS "${parent}" NO_CACHE)
  if(NOT client)
    set(client "${parent}/micromamba")
    opsel_fetch_micromamba("${client}")
  endif()
  message(STATUS "Installing packages from conda-forge into ${prefix}")
  if(EXISTS "${prefix}/conda-meta")
    file(REMOVE_RECURSE "${prefix}")
  endif()
  execute_process(
    COMMAND "${client}" create --yes --prefix "${prefix}" --override-channels
            --channel conda-forge ${specs}
    OUTPUT_VARIABLE log ERROR_VARIABLE log RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "${client} could not install ${specs_file}:\n${log}")
  endif()
  file(WRITE "${stamp}" "${specs}")
endfunction()

if(CMAKE_SCRIPT_MODE_FILE)
  cmake_policy(VERSION 3.25)
  get_filename_component(PREFIX "${PREFIX}" ABSOLUTE)
  opsel_install_packages("${SPECS}" "${PREFIX}")
endif()
