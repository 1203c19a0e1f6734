# Programs that give the C ABI bad input and too little memory.
add_library(test_client OBJECT faults/client.cc faults/allocator.cc)
target_include_directories(test_client PUBLIC faults ${PROJECT_SOURCE_DIR}/c_api/include)
target_link_libraries(test_client PUBLIC ${CMAKE_DL_LIBS})

add_executable(allocation_failures faults/allocation_failures.cc)
# It holds the library's code, since libmx.so has an operator new of its own. OpenBLAS is looked for beside it.
target_link_libraries(allocation_failures PRIVATE test_client mx_c_api mx_modules)
set_target_properties(allocation_failures PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
function(mx_add_allocation_tests run)
  foreach(job IN LISTS ARGN)
    add_test(NAME allocation_failures_${job}_${run} COMMAND allocation_failures ${job} ${run})
    set_tests_properties(allocation_failures_${job}_${run} PROPERTIES TIMEOUT 600)
  endforeach()
endfunction()
mx_add_allocation_tests(later eager cached_op executor inference data checkpoint)
set_tests_properties(allocation_failures_inference_later allocation_failures_checkpoint_later PROPERTIES LABELS slow)
# A first run takes a process for each allocation, which is too slow for files and under a sanitizer.
if(NOT MX_SANITIZER)
  mx_add_allocation_tests(first eager cached_op executor inference)
endif()

# Other builds only compile these, for the linter.
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.cc)
if(MX_SANITIZER STREQUAL address)
  add_executable(mx_fuzz ${fuzz_sources})
  target_link_options(mx_fuzz PRIVATE -fsanitize=fuzzer)
  set_target_properties(mx_fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  # For Python to preload.
  add_library(test_allocator MODULE faults/allocator.cc)
else()
  add_library(mx_fuzz OBJECT EXCLUDE_FROM_ALL ${fuzz_sources})
endif()
target_link_libraries(mx_fuzz PRIVATE test_client mx::mx ZLIB::ZLIB)
mx_join_sources(mx_fuzz)
set_source_files_properties(faults/allocator.cc PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
