cmake_minimum_required(VERSION 3.22)
project(launchtrace VERSION 0.2.0 LANGUAGES C)

option(LAUNCHTRACE_TESTS "Build the samples, tests and benchmarks" ON)
option(LAUNCHTRACE_WERROR "Treat compiler warnings as errors" OFF)
option(LAUNCHTRACE_COVERAGE "Count the tracer's lines as they run" OFF)
set(LAUNCHTRACE_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# An unrelated packet-capture library is also called libtrace.so, so ours stays off the linker's path.
set(LIBRARY_FOLDER lib/launchtrace)

include(cmake/dependencies.cmake)

add_library(settings INTERFACE)
target_include_directories(settings INTERFACE src)
target_compile_definitions(settings INTERFACE _GNU_SOURCE LAUNCHTRACE_VERSION="${PROJECT_VERSION}")
target_compile_options(settings INTERFACE
  -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
  -Wno-missing-field-initializers -fsigned-char -ffunction-sections -fdata-sections
  $<$<BOOL:${LAUNCHTRACE_WERROR}>:-Werror>)
target_link_options(settings INTERFACE -Wl,--as-needed -Wl,--gc-sections -Wl,--build-id)

add_library(sanitizers INTERFACE)
if(LAUNCHTRACE_SANITIZE)
  target_compile_options(sanitizers INTERFACE
    -fsanitize=${LAUNCHTRACE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_link_options(sanitizers INTERFACE -fsanitize=${LAUNCHTRACE_SANITIZE})
endif()

file(GLOB_RECURSE CORE_SOURCES CONFIGURE_DEPENDS src/base/*.c src/options/*.c src/trace/*.c
  src/diagnose/*.c src/symbols/*.c src/suppress/*.c src/present/*.c src/report/*.c)
add_library(core STATIC ${CORE_SOURCES})
target_include_directories(core SYSTEM PRIVATE ${HEADER_ONLY_INCLUDES})
target_link_libraries(core PUBLIC settings sanitizers
  ${DW_LIBRARY} ${ELF_LIBRARY} ${IBERTY_LIBRARY} ${JSON_LIBRARY} Threads::Threads)

function(add_private_library target name)
  add_library(${target} MODULE ${ARGN})
  # Exit handlers and CUPTI keep pointers into both libraries, so neither may be unloaded.
  target_link_options(${target} PRIVATE -Wl,-z,nodelete -Wl,-z,now -Wl,--exclude-libs,ALL)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${LIBRARY_FOLDER})
endfunction()

file(GLOB PRELOAD_SOURCES CONFIGURE_DEPENDS src/preload/*.c)
add_private_library(preload trace ${PRELOAD_SOURCES} src/protocol/gate.c src/base/family.c)
# Its dlsym must end in a jump, in a debug build too.
target_compile_options(preload PRIVATE -O2 -foptimize-sibling-calls)
# A tool that is loaded before it may export the same names.
target_link_options(preload PRIVATE -Wl,-Bsymbolic-functions)
# No sanitizers: it runs before their runtimes have started, and in programs without them.
target_link_libraries(preload PRIVATE settings cuda_headers ${CMAKE_DL_LIBS})
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
file(CREATE_LINK launchtrace/libtrace.so ${PROJECT_BINARY_DIR}/lib/libtrace.so SYMBOLIC)

file(GLOB_RECURSE TRACER_SOURCES CONFIGURE_DEPENDS src/tracer/*.c src/cuda/*.c src/protocol/*.c)
add_library(tracer_objects OBJECT ${TRACER_SOURCES})
target_link_libraries(tracer_objects PUBLIC core cuda_headers ${UNWIND_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(tracer_objects PRIVATE $<$<C_COMPILER_ID:Clang>:-Wthread-safety>)
if(CMAKE_SYSTEM_PROCESSOR MATCHES x86_64)
  # A ticket and a launch number are taken in one exchange of 16 bytes, and prefetches are for writing.
  target_compile_options(tracer_objects PRIVATE -mcx16 -mprfchw)
  # gcc would zero small structs with `rep stos`, which is slow to start.
  foreach(target core tracer_objects)
    target_compile_options(${target} PRIVATE $<$<C_COMPILER_ID:GNU>:-mstringop-strategy=libcall>)
  endforeach()
endif()
add_private_library(tracer launchtrace)
target_link_libraries(tracer PRIVATE tracer_objects)
if(LAUNCHTRACE_COVERAGE)
  target_compile_options(tracer_objects PRIVATE --coverage -fprofile-update=atomic)
  target_link_options(tracer_objects PUBLIC --coverage)
  target_compile_options(preload PRIVATE -fprofile-arcs -ftest-coverage -fprofile-update=atomic)
  target_link_options(preload PRIVATE --coverage)
  # A counter would come after the jump in its dlsym.
  set_source_files_properties(src/preload/look_up.c PROPERTIES COMPILE_OPTIONS
    "-fno-profile-arcs;-fno-test-coverage")
endif()

# The launch path crosses many small functions in many files.
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND NOT LAUNCHTRACE_SANITIZE AND NOT LAUNCHTRACE_COVERAGE)
  target_compile_options(core PRIVATE -flto -ffat-lto-objects -fno-plt)
  target_compile_options(tracer_objects PRIVATE -flto -fno-plt)
  target_compile_options(core PUBLIC $<$<CONFIG:RelWithDebInfo>:-O3>)
  target_link_options(core INTERFACE -flto=auto)
endif()

file(GLOB COMMAND_SOURCES CONFIGURE_DEPENDS src/cli/*.c)
add_executable(launchtrace ${COMMAND_SOURCES} src/cuda/cupti_search.c src/cuda/driver.c
  src/cuda/undocumented/event_memory.c src/cuda/undocumented/imports.c)
target_compile_definitions(launchtrace PRIVATE LIBRARY_FOLDER_FROM_BIN="../${LIBRARY_FOLDER}")
target_link_libraries(launchtrace PRIVATE core cuda_headers ${CMAKE_DL_LIBS})
set_target_properties(launchtrace PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_dependencies(launchtrace preload tracer)

include(cmake/packaging.cmake)

if(LAUNCHTRACE_TESTS)
  enable_testing()
  include(cmake/cuda_programs.cmake)
  include(cmake/pytest.cmake)
  add_subdirectory(kernels)
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
endif()
