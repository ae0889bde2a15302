find_program(PYTEST pytest HINTS ${PROJECT_SOURCE_DIR}/.deps/venv/bin)

# A group whose tests were all skipped, as GPU tests are without a GPU, shows as skipped.
function(add_pytest name selection)
  add_test(NAME ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMAND ${PYTEST} -q -rs --build-dir=${PROJECT_BINARY_DIR} "tests/${selection}" ${ARGN})
  set_tests_properties(${name} PROPERTIES
    SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped(, [0-9]+ deselected)? in " TIMEOUT 1800)
  # The driver can lose a fault while other processes fault on the same GPU.
  if(selection MATCHES "^gpu")
    set_tests_properties(${name} PROPERTIES RESOURCE_LOCK gpu)
  endif()
endfunction()
