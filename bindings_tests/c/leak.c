/* Forgets handles on purpose, to show that the leak checker sees the library's memory. */
#include "check.h"

void run(void) {
  /* Several, since a stale pointer on the stack can hide one. */
  for (int i = 0; i < 10; ++i) new_filled(SHAPE(2), 1);
}
