# find_package(launchtrace) gives:
#
#   launchtrace::launchtrace   the command
#   launchtrace::header        launchtrace.h, for target_link_libraries
#
#   launchtrace_add_test(NAME name COMMAND command [argument...]
#                        [OPTIONS option...] [WORKING_DIRECTORY folder])
#
# which is add_test with `launchtrace run` in front.

get_filename_component(_launchtrace_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET launchtrace::launchtrace)
  add_executable(launchtrace::launchtrace IMPORTED GLOBAL)
  set_target_properties(launchtrace::launchtrace PROPERTIES
    IMPORTED_LOCATION "${_launchtrace_prefix}/bin/launchtrace")
  add_library(launchtrace::header INTERFACE IMPORTED GLOBAL)
  set_target_properties(launchtrace::header PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_launchtrace_prefix}/include"
    INTERFACE_LINK_LIBRARIES "${CMAKE_DL_LIBS}")
endif()
unset(_launchtrace_prefix)

function(launchtrace_add_test)
  cmake_parse_arguments(PARSE_ARGV 0 test "" "NAME;WORKING_DIRECTORY" "COMMAND;OPTIONS")
  if(NOT DEFINED test_NAME OR NOT DEFINED test_COMMAND OR DEFINED test_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: launchtrace_add_test(NAME name COMMAND command [argument...] "
                        "[OPTIONS option...] [WORKING_DIRECTORY folder])")
  endif()
  if(NOT DEFINED test_WORKING_DIRECTORY)
    set(test_WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  endif()
  # add_test finds a target's file only for the first word.
  list(POP_FRONT test_COMMAND program)
  if(TARGET "${program}")
    set(program "$<TARGET_FILE:${program}>")
  endif()
  add_test(NAME "${test_NAME}"
    COMMAND launchtrace::launchtrace run ${test_OPTIONS} -- "${program}" ${test_COMMAND}
    WORKING_DIRECTORY "${test_WORKING_DIRECTORY}")
endfunction()
