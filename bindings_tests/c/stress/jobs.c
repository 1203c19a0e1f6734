#include "jobs.h"

#include <sys/wait.h>
#include <unistd.h>

enum { SECONDS_TO_HANG = 120 };

void set_up_jobs(void) {
  set_up_computing();
  set_up_data();
}

void tear_down_jobs(void) {
  tear_down_computing();
  tear_down_data();
}

const Job* job_at(int index) {
  const Job* lists[] = {computing_jobs, data_jobs};
  for (int list = 0; list < 2; ++list) {
    for (const Job* job = lists[list]; job->name != NULL; ++job) {
      if (index-- == 0) return job;
    }
  }
  return NULL;
}

void run_every_job(int round) {
  for (int index = 0; job_at(index) != NULL; ++index) job_at(index)->run(round);
}

pthread_t start_thread(void* (*body)(void*), void* argument) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, body, argument) == 0);
  return thread;
}

void join_thread(pthread_t thread) { CHECK(pthread_join(thread, NULL) == 0); }

void in_child(void (*body)(void)) {
  const pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    alarm(SECONDS_TO_HANG);
    body();
    exit(0); /* NOLINT(concurrency-mt-unsafe) */
  }
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

float only_value(NDArrayHandle array, int count) {
  float* values = malloc(count * sizeof(float));
  CHECK(values != NULL);
  OK(MXNDArraySyncCopyToCPU(array, values, count));
  OK(MXNDArrayFree(array));
  const float first = values[0];
  CHECK(memcmp(values, values + 1, (count - 1) * sizeof(float)) == 0);
  free(values);
  return first;
}

void invoke_into(NDArrayHandle target, const char* op, int input_count, NDArrayHandle* inputs,
                 int setting_count, const char** keys, const char** values) {
  int count = 1;
  NDArrayHandle* outputs = &target;
  OK(MXImperativeInvoke(find_operator(op), input_count, inputs, &count, &outputs, setting_count, keys,
                        values));
}
