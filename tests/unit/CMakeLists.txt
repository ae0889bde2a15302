find_library(CMOCKA_LIBRARY cmocka REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS test_*.c)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source} scene.c)
  target_link_libraries(${name} PRIVATE core ${CMOCKA_LIBRARY})
  string(REPLACE "test_" "unit." test ${name})
  add_test(NAME ${test} COMMAND ${name})
endforeach()

target_sources(test_locks PRIVATE ${PROJECT_SOURCE_DIR}/src/tracer/guard/locks.c)

target_sources(test_lanes PRIVATE ${PROJECT_SOURCE_DIR}/src/tracer/journal/lanes.c
  ${PROJECT_SOURCE_DIR}/src/tracer/journal/trace_file.c ${PROJECT_SOURCE_DIR}/src/protocol/gate.c)
target_link_libraries(test_lanes PRIVATE cuda_headers)
target_link_options(test_lanes PRIVATE -Wl,--wrap=realloc)
if(CMAKE_SYSTEM_PROCESSOR MATCHES x86_64)
  target_compile_options(test_lanes PRIVATE -mcx16)
endif()
