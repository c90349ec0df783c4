// Preloaded into a server, this makes its disk take 5 ms longer over every sync.
#define _GNU_SOURCE
#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int sync_slowly(long call, int file) {
  struct timespec left = {.tv_nsec = 5000000};
  while (nanosleep(&left, &left) != 0 && errno == EINTR) {
  }
  return (int)syscall(call, file);
}

int fsync(int file) { return sync_slowly(SYS_fsync, file); }
int fdatasync(int file) { return sync_slowly(SYS_fdatasync, file); }
