/* One thread forks while another is held up in OpenBLAS's fork handler, whose lock a child needs to exit. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <unistd.h>

#include "jobs.h"

enum { PAUSE_MICROSECONDS = 200000 };

static _Thread_local bool stalls_in_openblas, is_slow_to_fork;
static atomic_bool has_stalled;

/* Takes the place of the C library's function. */
int pthread_mutex_unlock(
    pthread_mutex_t* mutex) { /* NOLINT(readability-inconsistent-declaration-parameter-name) */
  static _Thread_local int (*unlock)(pthread_mutex_t*);
  if (unlock == NULL) *(void**)&unlock = dlsym(RTLD_NEXT, "pthread_mutex_unlock");
  Dl_info owner;
  if (stalls_in_openblas && dladdr(mutex, &owner) != 0 && strstr(owner.dli_fname, "openblas") != NULL) {
    stalls_in_openblas = false;
    has_stalled = true;
    usleep(3 * PAUSE_MICROSECONDS);
  }
  return unlock(mutex);
}

static void prepare_slowly(void) {
  if (is_slow_to_fork) usleep(2 * PAUSE_MICROSECONDS);
}

static void do_nothing(void) {}

static void* fork_a_little_later(void* unused) {
  usleep(PAUSE_MICROSECONDS);
  stalls_in_openblas = true;
  in_child(do_nothing);
  return unused;
}

void run(void) {
  CHECK(pthread_atfork(prepare_slowly, NULL, NULL) == 0); /* before OpenBLAS is loaded, so it runs later */
  set_up_jobs();
  run_every_job(0);
  tear_down_jobs();

  const pthread_t other = start_thread(fork_a_little_later, NULL);
  is_slow_to_fork = true;
  in_child(do_nothing);
  join_thread(other);
  CHECK(has_stalled);
}
