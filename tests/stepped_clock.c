/* Preloaded into a process, this adds an offset to its system clock and to no other clock.
 * The offset is the 64-bit count of seconds in the file that CLOCK_OFFSET_FILE names.
 * libfaketime 0.9.10 cannot do this for Python, whose time.sleep it breaks. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static volatile int64_t *offset;

__attribute__((constructor)) static void map_offset(void) {
    int file = open(getenv("CLOCK_OFFSET_FILE"), O_RDONLY);
    offset = mmap(NULL, sizeof *offset, PROT_READ, MAP_SHARED, file, 0);
    close(file);
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    int result = syscall(SYS_clock_gettime, clock, now);
    if (offset && clock == CLOCK_REALTIME) now->tv_sec += *offset;
    return result;
}

/* A Python that was built for an old glibc times its waits by the system clock. */
int sem_timedwait(sem_t *semaphore, const struct timespec *deadline) {
    struct timespec unstepped = {deadline->tv_sec - (offset ? *offset : 0), deadline->tv_nsec};
    return sem_clockwait(semaphore, CLOCK_REALTIME, &unstepped);
}
