// Preloaded beside smcsock, so that every process of a case runs without the
// stall timer, whichever way it was started.

int smcsock_fault(const char* name) __attribute__((weak));

__attribute__((constructor)) static void load(void) {
  if (smcsock_fault) smcsock_fault("no-stall-timer");
}
