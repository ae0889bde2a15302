# Needs clang, and LAUNCHTRACE_SANITIZE=fuzzer-no-link,address,undefined. tools/fuzz runs them.
foreach(name trace suppressions options cubin)
  add_executable(fuzz_${name} fuzz_${name}.c)
  target_link_libraries(fuzz_${name} PRIVATE core)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endforeach()
