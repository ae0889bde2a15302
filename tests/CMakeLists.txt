add_subdirectory(standin)

if(BUILD_CUDA_PROGRAMS)
  add_subdirectory(gpu/programs)
  add_pytest(gpu gpu --ignore=tests/gpu/test_samples.py)
endif()
