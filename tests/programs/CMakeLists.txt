# These use the driver's API alone, and have no path to the stand-in: LD_LIBRARY_PATH chooses
# between the simulated GPU and a real one.
add_executable(scene scene.c kit.c fault_scenes.c graph_scenes.c hang_scenes.c healthy_scenes.c
  buffers.c memory_scenes.c race_scenes.c)
add_executable(random_program random_program.c kit.c)
add_executable(growth growth.c kit.c)
add_executable(profiler profiler.c kit.c)
add_executable(out_of_memory out_of_memory.c kit.c)
set_target_properties(out_of_memory PROPERTIES ENABLE_EXPORTS ON)
foreach(program scene random_program growth profiler out_of_memory)
  set_target_properties(${program} PROPERTIES SKIP_BUILD_RPATH ON)
  target_link_libraries(${program} PRIVATE standin_driver)
  # Relative paths keep recorded traces free of the checkout's place.
  target_compile_options(${program} PRIVATE -fdebug-prefix-map=${PROJECT_SOURCE_DIR}=.)
endforeach()

function(add_cubin name source)
  add_custom_command(OUTPUT ${name}.cubin
    COMMAND ${NVCC} -arch=sm_90 -cubin ${ARGN} ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${name}.cubin
    DEPENDS ${source} VERBATIM)
  add_custom_target(cubin_${name} ALL DEPENDS ${name}.cubin)
endfunction()

if(NVCC)
  add_cubin(traits traits.cu -rdc=true)
  add_cubin(lines lines.cu -lineinfo)
  add_cubin(second_lines lines.cu -lineinfo -DSECOND)
  add_cubin(debug_lines lines.cu -G)
  add_cubin(no_lines lines.cu)
endif()

# It runs the tracer's own table and cubin reader.
add_executable(ask_tracer ask_tracer.c)
target_link_libraries(ask_tracer PRIVATE tracer_objects)
