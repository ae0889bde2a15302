# These use the driver's API alone, and have no path to the stand-in: LD_LIBRARY_PATH chooses
# between the simulated GPU and a real one.
add_executable(scene scene.c kit.c fault_scenes.c graph_scenes.c hang_scenes.c healthy_scenes.c)
add_executable(random_program random_program.c kit.c)
add_executable(profiler profiler.c kit.c)
foreach(program scene random_program profiler)
  set_target_properties(${program} PROPERTIES SKIP_BUILD_RPATH ON)
  target_link_libraries(${program} PRIVATE standin_driver)
endforeach()

if(NVCC)
  add_custom_command(OUTPUT traits.cubin
    COMMAND ${NVCC} -arch=sm_90 -rdc=true -cubin ${CMAKE_CURRENT_SOURCE_DIR}/traits.cu -o traits.cubin
    DEPENDS traits.cu VERBATIM)
  add_custom_target(cubins ALL DEPENDS traits.cubin)
endif()
