set(CMAKE_C_VISIBILITY_PRESET default)

add_library(standin_driver SHARED gpu.c contexts.c streams.c event_memory.c memory.c contents.c kernels.c graphs.c
  kernel_module.c)
set_target_properties(standin_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
# The real driver imports plain vfprintf. Without a PLT, the tracer must look for it further.
target_compile_options(standin_driver PRIVATE -U_FORTIFY_SOURCE)
set_source_files_properties(gpu.c PROPERTIES COMPILE_OPTIONS -fno-plt)
target_compile_definitions(standin_driver PUBLIC CUDA_ENABLE_DEPRECATED)
target_link_libraries(standin_driver PUBLIC settings sanitizers cuda_headers Threads::Threads ${CMAKE_DL_LIBS})

foreach(domain driver runtime)
  file(STRINGS ${CUPTI_INCLUDE}/cupti_${domain}_cbid.h lines REGEX "TRACE_CBID_[_c].*=")
  list(TRANSFORM lines REPLACE ".*TRACE_CBID_([A-Za-z0-9_]+) *= *([0-9]+).*" "NAME(\\2, \\1)")
  list(JOIN lines "\n" lines)
  file(CONFIGURE OUTPUT ${domain}_names.inc CONTENT "${lines}\n")
endforeach()

function(add_standin_cupti target major version folder)
  add_library(${target} SHARED cupti.c)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME cupti SOVERSION ${major}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  target_compile_definitions(${target} PRIVATE STANDIN_CUPTI_VERSION=${version})
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  target_link_options(${target} PRIVATE -Wl,-Bsymbolic)
  target_link_libraries(${target} PRIVATE standin_driver)
endfunction()
add_standin_cupti(standin_cupti 13 130001 .)
add_standin_cupti(standin_old_cupti 12 28 old)

add_library(standin_runtime SHARED runtime.c)
set_target_properties(standin_runtime PROPERTIES OUTPUT_NAME cudart-standin)
target_link_libraries(standin_runtime PRIVATE standin_driver)

add_executable(app app.c)
target_include_directories(app PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(app PRIVATE standin_runtime settings sanitizers Threads::Threads ${CMAKE_DL_LIBS})
