# The installed tree, which works wherever it is moved to. The component opsel_runtime is what runs,
# and opsel_development is what a host builds with.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/opsel")
set(licence_dir "${CMAKE_INSTALL_DATADIR}/licenses/opsel")

add_custom_target(opsel_installed)
add_dependencies(opsel_installed opsel)

if(SKBUILD)
  # A wheel cannot hold links, so the file itself takes the name that programs ask for.
  set_property(TARGET opsel PROPERTY VERSION)
endif()
install(TARGETS opsel EXPORT opsel
        LIBRARY COMPONENT opsel_runtime NAMELINK_COMPONENT opsel_development
        INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(FILES LICENSE DESTINATION "${licence_dir}" COMPONENT opsel_runtime)
if(OPSEL_FETCH_DEPENDENCIES)
  install(PROGRAMS ${OPSEL_BUNDLED_FILES} TYPE LIB COMPONENT opsel_runtime)
  install(DIRECTORY "${OPSEL_LICENCES}/" DESTINATION "${licence_dir}" COMPONENT opsel_runtime)
endif()
if(TARGET opsel_cuda)
  # The toolkit is not bundled: it is looked for where the build found it, then as any library is.
  set_target_properties(opsel_cuda PROPERTIES INSTALL_RPATH "${CUDAToolkit_LIBRARY_DIR}")
  install(TARGETS opsel_cuda LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}" COMPONENT opsel_runtime)
  add_dependencies(opsel_installed opsel_cuda)
endif()
if(OPSEL_BUILD_CLI)
  file(RELATIVE_PATH bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
  set_target_properties(opsel_cli PROPERTIES
    INSTALL_RPATH "$ORIGIN/${bin_to_lib}" LINK_DIRECTORIES "")
  install(TARGETS opsel_cli RUNTIME COMPONENT opsel_runtime)
  add_dependencies(opsel_installed opsel_cli)
endif()

install(DIRECTORY include/opsel TYPE INCLUDE COMPONENT opsel_development)
install(EXPORT opsel NAMESPACE opsel:: FILE opsel-config.cmake DESTINATION "${package_dir}"
        COMPONENT opsel_development)
# Before 1.0, each minor version has an ABI of its own.
write_basic_package_version_file(opsel-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES "${PROJECT_BINARY_DIR}/opsel-config-version.cmake" DESTINATION "${package_dir}"
        COMPONENT opsel_development)

file(RELATIVE_PATH pkgconfig_to_include
     "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file("${CMAKE_CURRENT_LIST_DIR}/opsel.pc.in" opsel.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/opsel.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig"
        COMPONENT opsel_development)

if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  set(CPACK_GENERATOR TXZ)
  set(CPACK_THREADS 0)
  string(TOLOWER "opsel-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}"
         CPACK_PACKAGE_FILE_NAME)
  include(CPack)
endif()
