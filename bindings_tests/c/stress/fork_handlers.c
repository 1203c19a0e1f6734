/* One thread forks while another is held up in OpenBLAS's fork handler, whose lock a child needs to exit. */
#include <dlfcn.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "jobs.h"

static _Thread_local bool stalls_in_openblas, forks_first;
static atomic_bool has_stalled;
static atomic_int second_forker;
static sem_t fork_has_begun, fork_has_ended;

/* Takes the place of the C library's function. */
int pthread_mutex_unlock(
    pthread_mutex_t* mutex) { /* NOLINT(readability-inconsistent-declaration-parameter-name) */
  static _Thread_local int (*unlock)(pthread_mutex_t*);
  if (unlock == NULL) *(void**)&unlock = dlsym(RTLD_NEXT, "pthread_mutex_unlock");
  Dl_info owner;
  if (stalls_in_openblas && dladdr(mutex, &owner) != 0 && strstr(owner.dli_fname, "openblas") != NULL) {
    stalls_in_openblas = false;
    has_stalled = true;
    CHECK(sem_wait(&fork_has_ended) == 0);
  }
  return unlock(mutex);
}

static bool is_asleep(pid_t thread) {
  char path[64], state = 0;
  snprintf(path, sizeof path, "/proc/self/task/%d/stat", thread);
  FILE* file = fopen(path, "r");
  CHECK(file != NULL && fscanf(file, "%*s %*s %c", &state) == 1);
  fclose(file);
  return state == 'S';
}

/* The second forker sleeps once it waits for its turn, or, if it did not, in OpenBLAS's handler. */
static void let_the_second_fork_begin(void) {
  if (!forks_first) return;
  sem_post(&fork_has_begun);
  while (second_forker == 0 || !is_asleep(second_forker)) sched_yield();
}

static void announce_the_end(void) {
  if (forks_first) sem_post(&fork_has_ended);
}

static void do_nothing(void) {}

static void* fork_second(void* unused) {
  CHECK(sem_wait(&fork_has_begun) == 0);
  stalls_in_openblas = true;
  second_forker = (pid_t)syscall(SYS_gettid);
  in_child(do_nothing);
  return unused;
}

void run(void) {
  CHECK(sem_init(&fork_has_begun, 0, 0) == 0 && sem_init(&fork_has_ended, 0, 0) == 0);
  /* Before OpenBLAS is loaded, so that it prepares after OpenBLAS's handler. */
  CHECK(pthread_atfork(let_the_second_fork_begin, announce_the_end, NULL) == 0);
  set_up_jobs();
  run_every_job(0);
  tear_down_jobs();

  const pthread_t other = start_thread(fork_second, NULL);
  forks_first = true;
  in_child(do_nothing);
  join_thread(other);
  CHECK(has_stalled);
}
