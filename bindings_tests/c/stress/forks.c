/* Two threads fork while others are in the middle of every job. Each child runs every job, and exits. */
#include <stdatomic.h>

#include "jobs.h"

/* Fresh processes, since the first use of anything happens once in each. */
enum { PROCESSES = 5, WORKERS = 3, FORKS = 10 };

static atomic_bool is_done;

static void* keep_working(void* unused) {
  for (int round = 0; !is_done; ++round) run_every_job(round);
  return unused;
}

static void compute(void) { run_every_job(1); }

static void compute_and_fork_again(void) {
  compute();
  in_child(compute);
}

static void* keep_forking(void* unused) {
  for (int round = 0; round < FORKS; ++round) {
    in_child(round == 1 ? compute_and_fork_again : compute);
    if (round % 4 == 3) compute();
  }
  return unused;
}

static void fork_among_threads(void) {
  set_up_jobs();
  pthread_t workers[WORKERS];
  for (int i = 0; i < WORKERS; ++i) workers[i] = start_thread(keep_working, NULL);
  const pthread_t other = start_thread(keep_forking, NULL);
  keep_forking(NULL);
  join_thread(other);
  is_done = true;
  for (int i = 0; i < WORKERS; ++i) join_thread(workers[i]);
  tear_down_jobs();
  CHECK(bytes_in_use() == 0);
}

void run(void) {
  for (int process = 0; process < PROCESSES; ++process) in_child(fork_among_threads);
}
