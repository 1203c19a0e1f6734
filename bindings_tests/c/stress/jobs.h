/* Short jobs on shared handles, which check their results. Any number of threads may run them at once. */
#ifndef MX_TESTS_JOBS_H
#define MX_TESTS_JOBS_H

#include <pthread.h>

#include "../check.h"

typedef struct {
  const char* name;
  void (*run)(int round);
} Job;

/* Each list ends with a job without a name. */
extern const Job computing_jobs[], data_jobs[];

void set_up_computing(void), set_up_data(void);
void tear_down_computing(void), tear_down_data(void);

void set_up_jobs(void);
void tear_down_jobs(void);
/* NULL past the last. */
const Job* job_at(int index);
void run_every_job(int round);

pthread_t start_thread(void* (*body)(void*), void* argument);
void join_thread(pthread_t thread);
/* Runs `body` in a fork, which must then exit. */
void in_child(void (*body)(void));

/* Frees `array`, whose `count` elements must be equal, and gives their value. */
float only_value(NDArrayHandle array, int count);
/* Runs an operator that writes to `target`. */
void invoke_into(NDArrayHandle target, const char* op, int input_count, NDArrayHandle* inputs,
                 int setting_count, const char** keys, const char** values);

#endif
