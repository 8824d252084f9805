// A plug-in whose constructor, like many, starts a worker and waits for it.
// The program defines the worker.
#include <pthread.h>
#include <stddef.h>

void* plugin_worker(void* unused);

__attribute__((constructor)) static void start(void) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, plugin_worker, NULL) == 0) {
    pthread_join(thread, NULL);
  }
}
