// A shared library whose destructor runs after the preload's.

static void (*last_words)(void);

void at_unload(void (*function)(void)) { last_words = function; }

__attribute__((destructor)) static void unload(void) {
  if (last_words) last_words();
}
