file(GLOB programs CONFIGURE_DEPENDS *.cu)
foreach(program IN LISTS programs)
  add_cuda_program(${program})
endforeach()
