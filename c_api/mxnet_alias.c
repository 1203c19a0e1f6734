/* libmxnet.so, for programs that know the library by MXNet's name: each function jumps to that of libmx.so.
 * A wheel cannot hold a symbolic link, and a copy would give a process that uses both names two engines. In
 * an ELF filter that dlopen has loaded, glibc cannot unwind exceptions. */

#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <dlfcn.h>
#include <limits.h>
#include <stdbool.h>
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

static const struct {
  const char* name;
  void** address;
} functions[] = {
#define EXPORT(name) {#name, &address_of_##name},
#include "exports.inc"
#undef EXPORT
};
enum { FUNCTION_COUNT = sizeof(functions) / sizeof(functions[0]) };

static char load_error[2 * PATH_MAX];

static int refuse_call(void) { return -1; }

static void* refuse_result(void) { return NULL; }

static const char* get_load_error(void) { return load_error; }

/* A constructor cannot make dlopen fail, and must not end its host. So each call fails instead. */
static void refuse_all_calls(const char* reason) {
  (void)snprintf(load_error, sizeof(load_error),
                 "MXNetError: libmxnet.so cannot use the libmx.so beside it: %s", reason);
  for (int index = 0; index < FUNCTION_COUNT; ++index) *functions[index].address = (void*)refuse_call;
  address_of_MXPreparedOpResult = (void*)refuse_result;
  address_of_MXGetLastError = address_of_NNGetLastError = (void*)get_load_error;
}

static bool find_functions(void* library) {
  if (library == NULL) return false;
  for (int index = 0; index < FUNCTION_COUNT; ++index) {
    *functions[index].address = dlsym(library, functions[index].name);
    if (*functions[index].address == NULL) return false;
  }
  return true;
}

__attribute__((constructor)) static void load_libmx(void) {
  Dl_info self;
  char path[PATH_MAX + sizeof("libmx.so")];
  if (dladdr((void*)load_libmx, &self) == 0 || realpath(self.dli_fname, path) == NULL) {
    refuse_all_calls("its own folder was not found");
    return;
  }
  memcpy(strrchr(path, '/') + 1, "libmx.so", sizeof("libmx.so"));
  if (!find_functions(dlopen(path, RTLD_NOW | RTLD_LOCAL))) refuse_all_calls(dlerror());
}
