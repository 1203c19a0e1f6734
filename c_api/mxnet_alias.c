/* libmxnet.so, for programs that know the library by MXNet's name: each function jumps to that of libmx.so.
 * A wheel cannot hold a symbolic link, and a copy would give a process that uses both names two engines. In
 * an ELF filter that dlopen has loaded, glibc cannot unwind exceptions. */

#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A jump leaves the arguments where they are, whatever their types. */
#if defined(__x86_64__)
#define JUMP(target) "jmp *" target "(%rip)"
#elif defined(__aarch64__)
#define JUMP(target) "adrp x16, " target "; ldr x16, [x16, :lo12:" target "]; br x16"
#else
#error "libmxnet.so needs x86_64 or aarch64"
#endif

#define EXPORT(name)                                                                            \
  __attribute__((visibility("hidden"), used)) void* address_of_##name;                          \
  __asm__(".pushsection .text; .balign 4; .globl " #name "; .type " #name ", %function\n" #name \
          ": " JUMP("address_of_" #name) "\n.popsection");
#include "exports.inc"
#undef EXPORT

static void* checked(void* result) {
  if (result != NULL) return result;
  const char* reason = dlerror();
  (void)fprintf(stderr, "libmxnet.so cannot use the libmx.so beside it: %s\n",
                reason != NULL ? reason : "it has moved");
  abort();
}

__attribute__((constructor)) static void find_functions(void) {
  Dl_info self;
  char path[PATH_MAX + sizeof("libmx.so")];
  checked(dladdr((void*)find_functions, &self) != 0 ? realpath(self.dli_fname, path) : NULL);
  memcpy(strrchr(path, '/') + 1, "libmx.so", sizeof("libmx.so"));
  void* library = checked(dlopen(path, RTLD_NOW | RTLD_LOCAL));
#define EXPORT(name) address_of_##name = checked(dlsym(library, #name));
#include "exports.inc"
}
