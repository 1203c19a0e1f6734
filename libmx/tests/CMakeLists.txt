# One program holds all the tests; its argument picks those of one file.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(mx_tests ${sources})
target_link_libraries(mx_tests PRIVATE mx_modules)
# OpenBLAS is looked for beside the program.
set_target_properties(mx_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

foreach(suite common storage engine)
  add_test(NAME ${suite} COMMAND mx_tests ${suite})
endforeach()
foreach(level baseline avx2 avx512)
  add_test(NAME convolution_${level} COMMAND mx_tests convolution)
  set_tests_properties(convolution_${level} PROPERTIES ENVIRONMENT MX_MAX_ISA=${level})
endforeach()
add_test(NAME naive_engine COMMAND mx_tests engine_order)
set_tests_properties(naive_engine PROPERTIES ENVIRONMENT MXNET_ENGINE_TYPE=NaiveEngine)
set_tests_properties(engine naive_engine PROPERTIES TIMEOUT 300)

# Built with the tests so that the linter knows how to compile them.
add_executable(train_and_predict ${PROJECT_SOURCE_DIR}/examples/c/train_and_predict.c)
target_link_libraries(train_and_predict PRIVATE mx::mx)
file(GLOB c_tests CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/bindings_tests/c/*.c)
add_library(c_tests OBJECT ${c_tests})
target_link_libraries(c_tests PRIVATE mx::mx)
add_library(benchmark_add OBJECT ${PROJECT_SOURCE_DIR}/examples/benchmarks/add.c)
target_link_libraries(benchmark_add PRIVATE mx::mx)
file(GLOB plugins CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/custom_operators/*.c* ${PROJECT_SOURCE_DIR}/python/tests/plugins/*.c*)
add_library(plugins OBJECT EXCLUDE_FROM_ALL ${plugins})
target_link_libraries(plugins PRIVATE mx::mx)
