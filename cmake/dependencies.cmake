# tools/setup installs all of these.

find_package(Threads REQUIRED)
find_library(DW_LIBRARY dw REQUIRED)
find_library(ELF_LIBRARY elf REQUIRED)
find_library(IBERTY_LIBRARY iberty REQUIRED)
find_library(JSON_LIBRARY NAMES libjson-c.a json-c REQUIRED)
# libunwind.so.1 is LLVM's library of the same name.
find_library(UNWIND_LIBRARY NAMES libunwind.so.8 REQUIRED)
find_path(UTHASH_INCLUDE uthash.h REQUIRED)
find_path(XXHASH_INCLUDE xxhash.h REQUIRED)
set(HEADER_ONLY_INCLUDES ${UTHASH_INCLUDE} ${XXHASH_INCLUDE})

# Only CUDA's headers are needed: the driver and CUPTI are found at run time.
find_program(NVCC nvcc HINTS ENV CUDA_HOME PATH_SUFFIXES bin
  PATHS /usr/local/cuda ${PROJECT_SOURCE_DIR}/.deps/cuda)
if(NVCC)
  file(REAL_PATH ${NVCC} toolkit)
  cmake_path(GET toolkit PARENT_PATH toolkit)
  cmake_path(GET toolkit PARENT_PATH toolkit)
endif()
# A wheel's build gets them from NVIDIA's wheels.
foreach(prefix IN LISTS CMAKE_PREFIX_PATH)
  list(APPEND header_roots ${prefix}/nvidia/cu13)
endforeach()
list(APPEND header_roots $ENV{CUDA_HOME} ${toolkit} /usr/local/cuda ${PROJECT_SOURCE_DIR}/.deps/cuda)
set(header_folders include extras/CUPTI/include targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)
find_path(CUDA_INCLUDE cuda.h HINTS ${header_roots} PATH_SUFFIXES ${header_folders} REQUIRED)
find_path(CUPTI_INCLUDE cupti.h HINTS ${header_roots} PATH_SUFFIXES ${header_folders} REQUIRED)
find_path(NVTX_INCLUDE nvtx3/nvToolsExt.h HINTS ${header_roots} PATH_SUFFIXES ${header_folders} REQUIRED)

add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE ${CUDA_INCLUDE} ${CUPTI_INCLUDE} ${NVTX_INCLUDE})
