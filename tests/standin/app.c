/* app STEP...: a CUDA program that the tests write on its command line.
 *
 *   launch KERNEL[,GRID[,BLOCK[,STREAM]]]   repeat COUNT LAUNCH   deep COUNT   threads COUNT
 *   count-forever   sync   syncs COUNT   bad-frees COUNT   grids COUNT   reset   check
 *   label TEXT   findings   sleep MS   say TEXT   end HOW */
#include "launchtrace.h"
#include "standin.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    THREADS = 8,
    DEPTH = 24
};

/* The start of a fat binary with PTX 9.0, so that the program carries kernels of CUDA 13. */
__attribute__((used, retain, section(".nv_fatbin"))) static const uint32_t FATBIN[12] = {
    0xba55ed50, 0x00100001, 32, 0, 0x01010001, 32, 0, 0, 0, 0, 0x00090000, 90};

static long number(const char *text)
{
    return strtol(text, NULL, 10);
}

static void launch_as_told(const char *told, long count)
{
    char *kernel = strdup(told);
    unsigned shape[] = {1, 1, 0};
    char *comma = strchr(kernel, ',');
    for (int i = 0; comma && i < 3; i++) {
        *comma = '\0';
        shape[i] = (unsigned)number(comma + 1);
        comma = strchr(comma + 1, ',');
    }
    while (count--)
        launch(kernel, shape[0], shape[1], shape[2]); /* the launch */
    free(kernel);
}

// NOLINTNEXTLINE(misc-no-recursion): the benchmark wants a deep stack
__attribute__((noinline)) static void launch_deep(long count, unsigned stream, int depth)
{
    if (depth)
        launch_deep(count, stream, depth - 1);
    for (long i = 0; !depth && i < count; i += 4) {
        launch_with("first", stream, &count, 1);
        launch_with("second", stream, &count, 2);
        launch_with("third", stream, &count, 3);
        launch_with("fourth", stream, &count, 4);
    }
    __asm__ volatile("");
}

static void *launch_in_thread(void *count)
{
    static _Atomic unsigned started;
    launch_deep(number(count), started++ / 2, 0);
    synchronise();
    return NULL;
}

static void launch_in_threads(char *count)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, launch_in_thread, count);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

/* Overwrites stdout, a file, with the number of launches that have returned. */
static void count_forever(void)
{
    for (uint64_t returned = 1; launch("healthy", (unsigned)returned, 1, 0) == 0; returned++)
        if (pwrite(STDOUT_FILENO, &returned, sizeof returned, 0) < 0)
            return;
}

static void end(const char *how)
{
    fflush(stdout);
    if (strcmp(how, "_exit") == 0)
        _exit(0);
    if (strcmp(how, "abort") == 0)
        abort();
    if (strcmp(how, "segfault") == 0 || strcmp(how, "kill") == 0) {
        signal(SIGSEGV, SIG_DFL);
        raise(how[0] == 's' ? SIGSEGV : SIGKILL);
    }
    exit((int)number(how));
}

#define IS(name) (strcmp(*step, name) == 0)

int main(int count, char **step)
{
    while (*++step) {
        if (IS("launch")) {
            launch_as_told(*++step, 1);
        } else if (IS("repeat")) {
            launch_as_told(step[2], number(step[1]));
            step += 2;
        } else if (IS("deep")) {
            launch_deep(number(*++step), 0, DEPTH);
        } else if (IS("threads")) {
            launch_in_threads(*++step);
        } else if (IS("count-forever")) {
            count_forever();
        } else if (IS("sync")) {
            printf("sync %d\n", synchronise()); /* the sync */
        } else if (IS("syncs")) {
            for (long left = number(*++step); left; left--)
                synchronise();
        } else if (IS("bad-frees")) {
            for (long left = number(*++step); left; left--)
                release(&count);
        } else if (IS("grids")) {
            for (long left = number(*++step); left; left--)
                launch("big", (unsigned)left, 2048, 0);
        } else if (IS("reset")) {
            reset();
        } else if (IS("check")) {
            printf("error %d\n", last_error());
        } else if (IS("label")) {
            launchtrace_label(*++step);
        } else if (IS("findings")) {
            launchtrace_wait();
            printf("findings %ld\n", launchtrace_finding_count());
        } else if (IS("sleep")) {
            usleep((useconds_t)(1000 * number(*++step)));
        } else if (IS("say")) {
            puts(*++step);
            fflush(stdout);
        } else if (IS("end")) {
            end(*++step);
        } else {
            return 2;
        }
    }
    return 0;
}
