// Preloaded into a program, this moves its wall clock by the seconds in the file CHAOS_CLOCK, and gives it the boot id
// in the file CHAOS_BOOT.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static int (*true_time)(clockid_t, struct timespec *);
static const volatile int64_t *offset;

__attribute__((constructor)) static void map_offset(void) {
  true_time = dlsym(RTLD_NEXT, "clock_gettime");
  int file = open(getenv("CHAOS_CLOCK"), O_RDONLY);
  offset = mmap(NULL, sizeof *offset, PROT_READ, MAP_SHARED, file, 0);
  if (offset == MAP_FAILED) {
    abort();
  }
  close(file);
}

int clock_gettime(clockid_t clock, struct timespec *time) {
  int status = true_time(clock, time);
  if (status == 0 && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)) {
    time->tv_sec += *offset;
  }
  return status;
}

int open64(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  int has_mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
  mode_t mode = has_mode ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  int is_boot = strcmp(path, "/proc/sys/kernel/random/boot_id") == 0;
  return openat64(AT_FDCWD, is_boot ? getenv("CHAOS_BOOT") : path, flags, mode);
}
