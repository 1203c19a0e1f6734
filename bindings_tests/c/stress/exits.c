/* Each way to end a busy process gives the status that the program asked for. */
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "jobs.h"

/* NOLINTBEGIN(concurrency-mt-unsafe): exit is what is tested */

enum { STATUS = 42, SECONDS_TO_HANG = 120, SIDE = 96 };

static sem_t started_threads;
static atomic_bool must_stop;
static pthread_t joined_at_exit;

/* Products in float64 go to OpenBLAS, which is finalised at exit. */
static void queue_work(void) {
  NDArrayHandle large = new_filled(SHAPE(1100, 1000), 0), small = new_filled(SHAPE(SIDE, SIDE), 0);
  NDArrayHandle matrix = invoke("Cast", 1, &small, SETTING("dtype", "float64"));
  OK(MXNDArrayFree(invoke("_copy", 1, &large, NO_SETTINGS)));
  for (int step = 0; step < 4; ++step) invoke_into(matrix, "dot", HANDLES(matrix, matrix), NO_SETTINGS);
  free_arrays(HANDLES(large, small, matrix));
}

static void* keep_working(void* unused) {
  for (int round = 0; !must_stop; ++round) {
    if (round == 1) sem_post(&started_threads);
    run_every_job(round);
  }
  return unused;
}

static void* keep_multiplying(void* unused) {
  NDArrayHandle matrix = invoke("_zeros", 0, NULL, 2, (const char*[]){"shape", "dtype"},
                                (const char*[]){"(200, 200)", "float64"});
  for (int round = 0; !must_stop; ++round) {
    if (round == 1) sem_post(&started_threads);
    NDArrayHandle product = invoke("dot", HANDLES(matrix, matrix), NO_SETTINGS);
    OK(MXNDArrayWaitToRead(product));
    OK(MXNDArrayFree(product));
  }
  return unused;
}

static void wait_for_threads(int count) {
  for (int thread = 0; thread < count; ++thread) CHECK(sem_wait(&started_threads) == 0);
}

static void work_is_queued(void) {
  set_up_jobs();
  run_every_job(1);
  queue_work();
}

static void threads_still_compute(void) {
  set_up_jobs();
  pthread_detach(start_thread(keep_working, NULL));
  pthread_detach(start_thread(keep_multiplying, NULL));
  wait_for_threads(2);
}

static void* exit_soon(void* unused) {
  (void)unused;
  wait_for_threads(1);
  queue_work();
  exit(STATUS);
}

static void another_thread_exits(void) {
  set_up_jobs();
  pthread_detach(start_thread(exit_soon, NULL));
  keep_working(NULL);
}

static void exit_here(void* context, void* unused) {
  (void)context, (void)unused;
  exit(STATUS);
}

static void a_task_exits(void) {
  const int cpu[] = {MX_CPU, 0};
  OK(MXEnginePushSyncND(exit_here, NULL, NULL, cpu, NULL, 0, NULL, 0, NULL, 0, "exit"));
  OK(MXNDArrayWaitAll());
  CHECK(false);
}

static void join_compute_and_free(void) {
  run_every_job(2);
  must_stop = true;
  join_thread(joined_at_exit);
  tear_down_jobs();
  CHECK(bytes_in_use() == 0);
}

/* Registered first, the handler runs after the library's own. */
static void a_handler_uses_the_library(void) {
  CHECK(atexit(join_compute_and_free) == 0);
  work_is_queued();
  joined_at_exit = start_thread(keep_working, NULL);
}

static void compute_in_destructor(void* unused) {
  (void)unused;
  run_every_job(2);
}

static void* compute_with_key(void* key) {
  CHECK(pthread_setspecific(*(pthread_key_t*)key, key) == 0);
  run_every_job(1);
  return NULL;
}

static void an_ending_thread_uses_the_library(void) {
  pthread_key_t key;
  work_is_queued();
  CHECK(pthread_key_create(&key, compute_in_destructor) == 0);
  join_thread(start_thread(compute_with_key, &key));
}

#define ENDS_WELL(program) check_exit(#program, program)

static void check_exit(const char* name, void (*program)(void)) {
  fprintf(stderr, "%s\n", name);
  const pid_t child = fork();
  if (child == 0) {
    alarm(SECONDS_TO_HANG);
    program();
    exit(STATUS);
  }
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == STATUS);
}

void run(void) {
  CHECK(sem_init(&started_threads, 0, 0) == 0);
  ENDS_WELL(work_is_queued);
  ENDS_WELL(threads_still_compute);
  ENDS_WELL(another_thread_exits);
  ENDS_WELL(a_task_exits);
  ENDS_WELL(a_handler_uses_the_library);
  ENDS_WELL(an_ending_thread_uses_the_library);
}

/* NOLINTEND(concurrency-mt-unsafe) */
