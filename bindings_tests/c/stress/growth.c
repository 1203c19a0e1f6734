/* The heap does not grow, however often each job runs and however many threads come and go. */
#include <malloc.h>

#include "jobs.h"

/* A leak of one block a round, which is at least 32 bytes, would be twice the allowance. */
enum { WARM_UP = 240, ROUNDS = 3000, ALLOWANCE = ROUNDS * 16 };

static long heap_in_use(void) {
  OK(MXNDArrayWaitAll());
  OK(MXStorageEmptyCache(MX_CPU, 0));
  const struct mallinfo2 heap = mallinfo2();
  return (long)(heap.uordblks + heap.hblkhd);
}

static void* run_computing_jobs(void* round) {
  for (const Job* job = computing_jobs; job->name != NULL; ++job) job->run(*(int*)round);
  return NULL;
}

static void on_a_new_thread(int round) { join_thread(start_thread(run_computing_jobs, &round)); }

static void check_growth(const Job* job) {
  for (int round = 0; round < WARM_UP; ++round) job->run(round);
  const long before = heap_in_use();
  for (int round = 0; round < ROUNDS; ++round) job->run(round);
  const long growth = heap_in_use() - before;
  fprintf(stderr, "%s: %ld bytes\n", job->name, growth);
  CHECK(growth < ALLOWANCE);
}

void run(void) {
  set_up_jobs();
  check_growth(&(Job){"threads", on_a_new_thread});
  for (int index = 0; job_at(index) != NULL; ++index) check_growth(job_at(index));
  tear_down_jobs();
}
