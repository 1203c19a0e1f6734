/* What the test programs share. Each defines run(), and frees every handle that it gets. */
#ifndef MX_TESTS_CHECK_H
#define MX_TESTS_CHECK_H

#include <mx/c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void run(void);

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition, "is false"))
#define OK(call) ((call) == 0 ? (void)0 : fail(__FILE__, __LINE__, #call, MXGetLastError()))
/* The call returns -1, with a message that contains `words`. */
#define FAILS(call, words) check_failure(__FILE__, __LINE__, #call, call, words)
#define HOLDS(array, ...) check_values(__FILE__, __LINE__, #array, array, FLOATS(__VA_ARGS__))

/* Each of these gives two arguments: a count and a list. */
#define LIST(type, ...) (int)(sizeof((type[]){__VA_ARGS__}) / sizeof(type)), ((type[]){__VA_ARGS__})
#define FLOATS(...) LIST(float, __VA_ARGS__)
#define SHAPE(...) LIST(uint32_t, __VA_ARGS__)
#define HANDLES(...) LIST(void*, __VA_ARGS__)
#define TEXTS(...) LIST(const char*, __VA_ARGS__)

/* This gives three: a count, keys and values. */
#define SETTING(key, value) 1, ((const char*[]){key}), ((const char*[]){value})
#define NO_SETTINGS 0, NULL, NULL

__attribute__((noreturn)) void fail(const char* file, int line, const char* code, const char* reason);
void check_failure(const char* file, int line, const char* code, int status, const char* words);
void check_values(const char* file, int line, const char* code, NDArrayHandle array, int count,
                  const float* expected);

bool has_shape(NDArrayHandle array, int rank, const uint32_t* sizes);
bool same_texts(uint32_t count, const char** texts, int expected_count, const char** expected);

NDArrayHandle new_array(int rank, const uint32_t* sizes, int count, const float* values);
NDArrayHandle new_filled(int rank, const uint32_t* sizes, float value);
void free_arrays(int count, NDArrayHandle* arrays);

OpHandle find_operator(const char* name);
/* The only result of an operator. */
NDArrayHandle invoke(const char* op, int input_count, NDArrayHandle* inputs, int setting_count,
                     const char** keys, const char** values);

/* data -> FullyConnected "fc". The arguments are data, fc_weight and fc_bias. */
SymbolHandle new_dense_layer(const char* num_hidden);

/* The caller frees the bytes, which a zero follows. */
char* read_file(const char* path, int* size);

/* The memory that arrays hold once queued work is done. */
uint64_t bytes_in_use(void);

#endif
