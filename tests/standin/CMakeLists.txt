set(CMAKE_C_VISIBILITY_PRESET default)

add_library(standin_driver SHARED driver.c)
set_target_properties(standin_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
# The real driver imports plain vfprintf.
target_compile_options(standin_driver PRIVATE -U_FORTIFY_SOURCE)
target_link_libraries(standin_driver PUBLIC settings sanitizers cuda_headers Threads::Threads ${CMAKE_DL_LIBS})

add_library(standin_cupti SHARED cupti.c)
set_target_properties(standin_cupti PROPERTIES OUTPUT_NAME cupti SOVERSION 13)
target_link_libraries(standin_cupti PRIVATE standin_driver)

add_library(standin_runtime SHARED runtime.c)
set_target_properties(standin_runtime PROPERTIES OUTPUT_NAME cudart-standin)
target_link_libraries(standin_runtime PRIVATE standin_driver)

add_executable(app app.c)
target_include_directories(app PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(app PRIVATE standin_runtime settings sanitizers Threads::Threads ${CMAKE_DL_LIBS})
