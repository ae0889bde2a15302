# `cmake --install` uses the system's libraries. The tarball and the wheel add the component
# "portable", which brings its own.

include(CMakePackageConfigHelpers)

add_custom_command(OUTPUT launchtrace.1
  COMMAND launchtrace reference man > launchtrace.1 DEPENDS launchtrace)
add_custom_target(man_page ALL DEPENDS launchtrace.1)
write_basic_package_version_file(launchtraceConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)

install(TARGETS launchtrace DESTINATION bin)
set_target_properties(preload PROPERTIES INSTALL_RPATH "")
install(TARGETS preload tracer DESTINATION ${LIBRARY_FOLDER})
install(FILES include/launchtrace.h DESTINATION include)
install(FILES cmake/launchtraceConfig.cmake ${PROJECT_BINARY_DIR}/launchtraceConfigVersion.cmake
  DESTINATION lib/cmake/launchtrace)
install(FILES ${PROJECT_BINARY_DIR}/launchtrace.1 DESTINATION share/man/man1)
install(FILES README.md LICENSE NOTICES.md DESTINATION share/doc/launchtrace)
install(DIRECTORY docs DESTINATION share/doc/launchtrace)

configure_file(cmake/bundle.cmake.in bundle.cmake @ONLY)
configure_file(cmake/licences.cmake.in licences.cmake @ONLY)
if(SKBUILD)
  install(SCRIPT ${PROJECT_BINARY_DIR}/bundle.cmake)
else()
  install(SCRIPT ${PROJECT_BINARY_DIR}/bundle.cmake COMPONENT portable EXCLUDE_FROM_ALL)
  install(FILES ${PROJECT_BINARY_DIR}/lib/libtrace.so DESTINATION lib
    COMPONENT portable EXCLUDE_FROM_ALL)
endif()

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME launchtrace-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_INSTALL_CMAKE_PROJECTS
  "${PROJECT_BINARY_DIR};launchtrace;Unspecified;/;${PROJECT_BINARY_DIR};launchtrace;portable;/")
include(CPack)
