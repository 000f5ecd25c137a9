/* Prints its process id, then each signal that it gets and from whom. SIGTERM or SIGHUP ends it. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    sigset_t watched;
    sigemptyset(&watched);
    const int signals[] = {SIGHUP, SIGINT, SIGUSR1, SIGTERM, SIGRTMIN};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) sigaddset(&watched, signals[i]);
    sigprocmask(SIG_BLOCK, &watched, NULL);
    alarm(60);
    setlinebuf(stdout);
    printf("%d\n", getpid());
    for (;;) {
        siginfo_t info;
        int signal = sigwaitinfo(&watched, &info);
        if (signal > 0) printf("%d from %s\n", signal, info.si_pid ? "a process" : "the terminal");
        if (signal == SIGTERM || signal == SIGHUP) return 3;
    }
}
