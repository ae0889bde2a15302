# Samples and test programs differ in architecture, runtime and flags, which are what they test. So
# they call nvcc directly, as their users would.

set(LAUNCHTRACE_ARCH "" CACHE STRING "The samples' GPU architecture, such as 90; empty for this machine's")
if(NOT LAUNCHTRACE_ARCH)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    OUTPUT_VARIABLE capability ERROR_QUIET)
  if(capability MATCHES "^([0-9]+)\\.([0-9])")
    set(LAUNCHTRACE_ARCH ${CMAKE_MATCH_1}${CMAKE_MATCH_2})
  else()
    set(LAUNCHTRACE_ARCH 90)
  endif()
endif()

if(NOT NVCC OR LAUNCHTRACE_SANITIZE)
  set(BUILD_CUDA_PROGRAMS OFF)
else()
  set(BUILD_CUDA_PROGRAMS ON)
endif()

# Further arguments are the source's headers.
# A source's "// build: FLAGS" line adds flags, and "// needs: sm_NN" raises its architecture.
function(add_cuda_program source)
  cmake_path(GET source STEM name)
  file(STRINGS ${source} flags REGEX "^// build: ")
  string(REPLACE "// build: " "" flags "${flags}")
  separate_arguments(flags UNIX_COMMAND "${flags}")
  file(STRINGS ${source} needs REGEX "^// needs: sm_")
  string(REPLACE "// needs: sm_" "" needs "${needs}")
  if(needs AND needs GREATER LAUNCHTRACE_ARCH)
    list(APPEND flags -arch=sm_${needs})
  elseif(NOT flags MATCHES "-gencode")
    list(APPEND flags -arch=sm_${LAUNCHTRACE_ARCH})
  endif()
  # Relative paths keep recorded traces free of the checkout's place.
  cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE relative)
  add_custom_command(OUTPUT ${name}
    COMMAND ${NVCC} -g -lineinfo -O2 -std=c++17 -I${PROJECT_SOURCE_DIR}/include
            -Xcompiler -Wall,-fdebug-prefix-map=${PROJECT_SOURCE_DIR}=.
            $<$<BOOL:${LAUNCHTRACE_WERROR}>:--Werror=all-warnings>
            ${relative} ${flags} -o ${CMAKE_CURRENT_BINARY_DIR}/${name}
    DEPENDS ${source} ${ARGN}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_target(cuda_${name} ALL DEPENDS ${name})
endfunction()
