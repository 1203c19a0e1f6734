# With MX_JOIN_SOURCES, the sources of a target are compiled in batches. They then share the work on the standard
# library's headers and templates, which is more than half of a build, and most of the linter's time.
# A batch of this size takes GCC about 1 GB.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 28 CACHE STRING "How many sources to compile as one; 0 for all of a module")

function(mx_join_sources target)
  if(NOT MX_JOIN_SOURCES)
    return()
  endif()
  # Each file of operators has a global called `family`, which a macro renames.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_UNIQUE_ID family)
  # GCC takes the joined sources for headers.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
endfunction()
