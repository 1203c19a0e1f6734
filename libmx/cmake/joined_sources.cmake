# With MX_JOIN_SOURCES, the sources of each folder are compiled as one. They then share the work on the standard
# library's headers and templates, which is most of the time of the linter and of a build that does not optimise.
function(mx_join_sources target)
  if(NOT MX_JOIN_SOURCES)
    return()
  endif()
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE path)
    cmake_path(GET path PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  # Each file of operators has a global called `family`, which a macro renames.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP UNITY_BUILD_UNIQUE_ID family)
endfunction()
