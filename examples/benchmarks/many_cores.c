/* Preloaded, this makes a process believe that it may use 64 cores. */
#include <string.h>
#include <sys/types.h>

int sched_getaffinity(pid_t process, size_t size, void* cores) {
  (void)process;
  memset(cores, 0, size);
  memset(cores, 0xFF, 64 / 8);
  return 0;
}
