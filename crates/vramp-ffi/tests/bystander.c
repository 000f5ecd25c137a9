/* A program that uses no GPU. It prints what it can see of its process, of a driver and of an MPI,
 * after loading the libraries that its arguments name. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define NAMES(X) X(cuInit) X(cuMemAlloc_v2) X(cuGetProcAddress_v2) X(MPI_Init) X(MPI_Send) X(PMPI_Allreduce) X(MPI_Send_c) X(MPIX_Query_cuda_support)
#define DECLARE(name) extern int name(void) __attribute__((weak));
NAMES(DECLARE)

static int entries(const char *path) {
    int count = 0;
    DIR *folder = opendir(path);
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

static void *probe_for_good(void *unused) {
    for (;;) dlsym(RTLD_DEFAULT, "cuInit"), dlsym(RTLD_DEFAULT, "MPI_Send");
    return unused;
}

/* Children end in each way, while another thread is in dlsym. */
static int failed_children(void) {
    pthread_t thread;
    int failed = pthread_create(&thread, NULL, probe_for_good, NULL), status;
    for (int i = 0; i < 100; i++) {
        pid_t child = i % 2 ? fork() : vfork();
        if (!child) i % 4 < 2 ? _exit(i) : _Exit(i);
        failed += waitpid(child, &status, 0) != child || !WIFEXITED(status) || WEXITSTATUS(status) != i;
    }
    return failed;
}

int main(int argc, char **argv) {
    printf("error at the start: %d\n", dlerror() != NULL);
    for (int i = 1; i < argc; i++)
        if (!dlopen(argv[i], RTLD_NOW | RTLD_GLOBAL)) return 2;
    void *scopes[] = {RTLD_DEFAULT, RTLD_NEXT, dlopen(NULL, RTLD_NOW)};
#define PROBE(name) \
    printf(#name ": weak %d, dlsym", name != NULL); \
    for (int i = 0; i < 3; i++) { \
        int found = dlsym(scopes[i], #name) != NULL; \
        printf(" %s", found == !dlerror() ? found ? "yes" : "no" : "at odds with dlerror"); \
    } \
    puts("");
    NAMES(PROBE)

    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number < 32; number++) {
        struct sigaction action;
        sigaction(number, NULL, &action);
        if (action.sa_handler != SIG_DFL || sigismember(&blocked, number)) printf("signal %d is set\n", number);
    }
    printf("threads %d, descriptors %d\n", entries("/proc/self/task") - 2, entries("/proc/self/fd") - 2);
    printf("failed children %d\n", failed_children());
    fflush(stdout);
    _exit(0);
}
