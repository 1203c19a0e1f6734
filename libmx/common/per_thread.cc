#include "mx/common/per_thread.h"

#include <pthread.h>

#include <utility>

#include "mx/common/error.h"

namespace mx {
namespace {

// The system calls this again if a later destructor makes new objects.
void destroy_all(void* first) {
  for (auto* next = static_cast<ThreadObject*>(first); next != nullptr;)
    delete std::exchange(next, next->next);
}

pthread_key_t make_key() {
  pthread_key_t key{};
  require(pthread_key_create(&key, destroy_all) == 0, "the process has run out of thread-specific keys");
  return key;
}

}  // namespace

void keep_for_thread(std::unique_ptr<ThreadObject> object) {
  static const pthread_key_t key = make_key();
  object->next = static_cast<ThreadObject*>(pthread_getspecific(key));
  if (pthread_setspecific(key, object.get()) != 0) throw std::bad_alloc();
  std::ignore = object.release();
}

}  // namespace mx
