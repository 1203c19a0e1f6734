# Instruments everything for the sanitizer that MX_SANITIZER names.
if(NOT MX_SANITIZER)
  return()
endif()
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  message(FATAL_ERROR "MX_SANITIZER needs clang: set CC and CXX")
endif()

# The tests take less time than optimising would.
set(CMAKE_CXX_FLAGS_RELEASE -O0)

if(MX_SANITIZER STREQUAL address)
  set(runtime_name asan)
  set(sanitizer_flags -fsanitize=address,undefined -fno-sanitize=vptr,function -fno-sanitize-recover=all)
  add_compile_options(-fsanitize=fuzzer-no-link -D_GLIBCXX_ASSERTIONS)
elseif(MX_SANITIZER STREQUAL thread)
  set(runtime_name tsan)
  set(sanitizer_flags -fsanitize=thread)
else()
  message(FATAL_ERROR "MX_SANITIZER is '${MX_SANITIZER}'; it must be address or thread")
endif()
add_compile_options(${sanitizer_flags} -gline-tables-only -fno-omit-frame-pointer -Wno-pass-failed
  -Wno-deprecated-declarations) # libstdc++ 12 uses what it deprecates

# One shared runtime serves the library, the tests, and a Python that preloads it.
foreach(name libclang_rt.${runtime_name}.so libclang_rt.${runtime_name}-${CMAKE_SYSTEM_PROCESSOR}.so)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=${name}
    OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(IS_ABSOLUTE ${runtime})
    file(CREATE_LINK ${runtime} ${PROJECT_BINARY_DIR}/runtime.so SYMBOLIC)
    cmake_path(GET runtime PARENT_PATH runtime_folder)
  endif()
endforeach()
if(NOT runtime_folder)
  message(FATAL_ERROR "clang's sanitizers are missing. On Debian or Ubuntu: apt-get install libclang-rt-dev")
endif()
add_link_options(${sanitizer_flags} -shared-libsan LINKER:-rpath,${runtime_folder})

# The instrumented library is 200 MB, which the default linker takes long over.
include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=lld MX_HAS_LLD)
if(MX_HAS_LLD)
  add_link_options(-fuse-ld=lld)
endif()
