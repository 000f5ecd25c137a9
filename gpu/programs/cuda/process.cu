// The ways in which a context or a process ends, or becomes another, while it has work on the GPU.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "common.cuh"

static Buffers stirred(Word seed = 0, int rounds = ROUNDS) {
    Buffers buffers = working_set(COUNT, seed);
    stir(buffers, 0, rounds);
    return buffers;
}

static Buffers device_reset() {
    Buffers before = stirred(0, 1);
    Word seed = digest(before);
    stir(before, 0, 1);
    CHECK(cudaDeviceReset());
    return stirred(seed, 2);
}

// One child runs its exit handlers, one skips them, and one becomes another program.
static Buffers forking() {
    Buffers buffers = working_set();
    for (int kind = 0; kind < 3; kind++) {
        stir(buffers, 0, 1);
        pid_t child = fork();
        REQUIRE(child >= 0);
        if (child == 0) {
            if (kind == 0) exit(0);
            if (kind == 1) _exit(0);
            execlp("true", "true", nullptr);
            _exit(127);
        }
        int status;
        REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    }
    return buffers;
}

static Buffers before_exec() {
    Buffers buffers = stirred(0, 1);
    CHECK(setenv("SEED", std::to_string(Word(digest(buffers))).c_str(), 1));
    stir(buffers, 0, 1);
    CHECK(execl("/proc/self/exe", "process", "after_exec", nullptr));
    return {};
}

static Buffers after_exec() {
    REQUIRE(getenv("SEED"));
    return stirred(std::stoul(getenv("SEED")), 2);
}

static Buffers exit_in_flight() {
    Buffers buffers = stirred();
    report(buffers);
    stir(buffers, new_stream());
    exit(0);
}

static Buffers until_interrupted() {
    signal(SIGINT, SIG_DFL);
    Buffers buffers = stirred();
    report(buffers);
    stir(buffers, 0, 1);
    say_ready();
    for (auto end = Clock::now() + std::chrono::seconds(20); Clock::now() < end;) stir(buffers, 0, 1);
    fputs("no interrupt came\n", stderr);
    exit(1);
}

int main(int argc, char **argv) {
    return run(argc, argv, {{"device_reset", device_reset}, {"forking", forking}, {"before_exec", before_exec},
                            {"after_exec", after_exec}, {"exit_in_flight", exit_in_flight},
                            {"until_interrupted", until_interrupted}});
}
