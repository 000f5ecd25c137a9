/* A library that looks names up from inside itself. It is built twice: as a plug-in that is loaded
 * privately, and as an interposer of getppid that the program links. */
#include <dlfcn.h>
#include <unistd.h>

#ifdef INTERPOSER

int interposed_calls;

pid_t getppid(void) {
    pid_t (*next)(void) = dlsym(RTLD_NEXT, "getppid");
    interposed_calls++;
    return next && next != getppid ? next() : -1;
}

#else

int plugin_secret = 42;

/* The result is used after the call, so the call is not a jump and the caller is this library. */
int find_own_secret(void) {
    int *secret = dlsym(RTLD_DEFAULT, "plugin_secret");
    return secret ? *secret : -1;
}

#endif
