# Each module may use only those before it.
set(modules common profiler storage engine resource kernels graph operator ndarray symbol backend compiler
  autograd runtime formats model kvstore io)

add_library(mx_settings INTERFACE)
target_include_directories(mx_settings INTERFACE include)
target_link_libraries(mx_settings INTERFACE Threads::Threads)
target_compile_options(mx_settings INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers
  # Vector loops need the first two. Integer arithmetic on users' values wraps.
  -fno-trapping-math -fno-math-errno -fwrapv -ftree-vectorize -fopenmp-simd)

# Fails if one of the files includes a header of a module that is not in `allowed`, or leaves its folder.
function(mx_check_includes module allowed)
  foreach(file IN LISTS ARGN)
    file(STRINGS ${file} lines REGEX "^#include \"(mx/|\\.\\./)")
    list(JOIN allowed "|" pattern)
    list(FILTER lines EXCLUDE REGEX "\"mx/(${pattern})/")
    if(lines)
      message(FATAL_ERROR "${file} may use only the modules up to ${module}, but has ${lines}")
    endif()
  endforeach()
endfunction()

add_library(mx_modules INTERFACE)
set(allowed "")
foreach(module IN LISTS modules)
  list(APPEND allowed ${module})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${module}/*.cc)
  file(GLOB_RECURSE headers ${module}/*.h include/mx/${module}/*.h)
  mx_check_includes(${module} "${allowed}" ${sources} ${headers})
  list(FILTER sources EXCLUDE REGEX "/kernels/vector/[^/]*$")
  add_library(mx_${module} OBJECT ${sources})
  mx_join_sources(mx_${module})
  target_include_directories(mx_${module} PRIVATE ${module})
  target_link_libraries(mx_${module} PRIVATE mx_settings)
  target_link_libraries(mx_modules INTERFACE $<TARGET_OBJECTS:mx_${module}>)
endforeach()
target_link_libraries(mx_modules INTERFACE mx_settings $<LINK_ONLY:mx_codecs> ZLIB::ZLIB ${CMAKE_DL_LIBS})
# No fork happens while a function-local static is being made: see common/fork.cc.
target_link_options(mx_modules INTERFACE
  LINKER:--wrap=__cxa_guard_acquire,--wrap=__cxa_guard_release,--wrap=__cxa_guard_abort)

# The innermost loops, once for each instruction set. They rely on inlining, whatever the build type.
# Under a sanitizer, unrolling them takes longer than the tests do.
function(mx_add_vector_kernels name source)
  add_library(mx_${name} OBJECT kernels/vector/${source})
  target_include_directories(mx_${name} PRIVATE kernels)
  target_link_libraries(mx_${name} PRIVATE mx_settings)
  target_compile_definitions(mx_${name} PRIVATE MX_KERNEL_TABLE=${name}_kernels)
  target_compile_options(mx_${name} PRIVATE $<$<NOT:$<BOOL:${MX_SANITIZER}>>:-O2> -ffp-contract=fast ${ARGN})
  # Otherwise the size of unrelated code moves the inner loops across cache lines, which costs up to 4%.
  target_compile_options(mx_${name} PRIVATE -falign-functions=64)
  target_link_libraries(mx_modules INTERFACE $<TARGET_OBJECTS:mx_${name}>)
endfunction()

mx_add_vector_kernels(baseline table.cc)
mx_add_vector_kernels(baseline_integer integer_table.cc)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  mx_add_vector_kernels(arm_dot_integer integer_table.cc -march=armv8.2-a+dotprod)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT MX_WIDEST_KERNELS STREQUAL "baseline")
  set(avx2 -mfma -mavx2 -mbmi)
  target_compile_definitions(mx_settings INTERFACE MX_HAS_AVX2)
  mx_add_vector_kernels(avx2 table.cc ${avx2})
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 14)
    target_compile_options(mx_avx2 PRIVATE -fira-region=one) # or it spills accumulators of the GEMM micro-kernel
  endif()
  mx_add_vector_kernels(avx2_integer integer_table.cc ${avx2})
  if(NOT MX_WIDEST_KERNELS STREQUAL "avx2")
    set(avx512 -mfma -mbmi -mavx512f -mavx512vl -mavx512bw -mavx512dq)
    target_compile_definitions(mx_settings INTERFACE MX_HAS_AVX512)
    mx_add_vector_kernels(avx512 table.cc ${avx512})
    mx_add_vector_kernels(avx512_bf16 pair_table.cc ${avx512} -mavx512bf16)
    mx_add_vector_kernels(avx512_integer integer_table.cc ${avx512})
    mx_add_vector_kernels(avx512_vnni_integer integer_table.cc ${avx512} -mavx512vnni)
    mx_add_vector_kernels(avx2_vnni_integer integer_table.cc ${avx2} -mavxvnni) # as MX_MAX_ISA counts it
  endif()
endif()

target_compile_definitions(mx_kernels PRIVATE MX_OPENBLAS_FILE="${MX_OPENBLAS_FILE}")
target_link_libraries(mx_formats PRIVATE ZLIB::ZLIB)
target_link_libraries(mx_operator PRIVATE mx_codecs)
target_link_libraries(mx_io PRIVATE ZLIB::ZLIB)
target_include_directories(mx_formats SYSTEM PRIVATE ${MX_JSON_INCLUDE_DIR} ${MX_PROTOZERO_INCLUDE_DIR})
target_include_directories(mx_model SYSTEM PRIVATE ${MX_JSON_INCLUDE_DIR})
