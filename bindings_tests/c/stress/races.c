/* Threads run the same job at once, for each job; then all jobs side by side. */
#include "jobs.h"

enum { THREADS = 4, ROUNDS = 24, MIXED_ROUNDS = 6 };

static const Job* current_job;
static pthread_barrier_t all_ready;

static void* repeat(void* number) {
  const int thread = *(int*)number;
  pthread_barrier_wait(&all_ready);
  for (int round = 0; round < (current_job != NULL ? ROUNDS : MIXED_ROUNDS); ++round)
    (current_job != NULL ? current_job->run : run_every_job)(round + thread * ROUNDS);
  return NULL;
}

void run(void) {
  set_up_jobs();
  CHECK(pthread_barrier_init(&all_ready, NULL, THREADS) == 0);
  int index = 0;
  do {
    current_job = job_at(index++);
    fprintf(stderr, "%s\n", current_job != NULL ? current_job->name : "all together");
    pthread_t threads[THREADS];
    int numbers[THREADS];
    for (int i = 0; i < THREADS; ++i) {
      numbers[i] = i;
      threads[i] = start_thread(repeat, &numbers[i]);
    }
    for (int i = 0; i < THREADS; ++i) join_thread(threads[i]);
  } while (current_job != NULL);
  tear_down_jobs();
  CHECK(bytes_in_use() == 0);
}
