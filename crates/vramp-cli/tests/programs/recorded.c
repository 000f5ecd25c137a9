/* Does one of each thing that a recording shows, in an order that its test knows. With KILL_ME set,
 * it ends by SIGKILL while a kernel is still running. */
#include "support.h"

#include <signal.h>
#include <unistd.h>

/* Sleeps for as many milliseconds as its third parameter says. */
static void nap_body(const void *params) {
    usleep(((const Mix *)params)->len * 1000);
}

static void nap(Handle kernel, Mix p, Handle stream) {
    CHECK(cu.LaunchKernel(kernel, ONE_THREAD, stream, (void *[]){&p.to, &p.from, &p.len}, NULL));
}

void run(void) {
    const size_t offsets[] = {0, 8, 16}, sizes[] = {8, 8, 8};
    Handle first = new_stream(), second = new_stream(), event = new_event(), library, kernel, graph, executable;
    Handle function = define_kernel("nap<\"a\\b\">\t", nap_body, offsets, sizes, 3);
    CHECK(cu.LibraryLoadData(&library, "any image", NULL, NULL, 0, NULL, NULL, 0));
    CHECK(cu.LibraryGetKernel(&kernel, library, "mix"));
    char pageable[64] = {0}, *locked = pinned(64);
    Addr a, b;

    CHECK(cu.MemAllocAsync(&a, 12 * MIB, first));
    CHECK(cu.MemAllocAsync(&b, 10 * MIB, first));
    CHECK(cu.MemsetD8Async(b + 100, 1, 50, first));
    nap(function, (Mix){a, a + 7, 300}, first);
    /* This launch has to wait for the nap, and so does the synchronisation. */
    nap(function, (Mix){b, 0, 300}, first);
    CHECK(cu.StreamSynchronize(first));
    usleep(200 * 1000);

    nap(kernel, (Mix){b, a, 0}, first);
    CHECK(cu.EventRecord(event, first));
    nap(function, (Mix){0, 0, 1}, first);
    CHECK(cu.StreamWaitEvent(second, event, 0));
    CHECK(cu.EventSynchronize(event));
    CHECK(cu.MemcpyDtoHAsync(locked, a, 64, second));
    CHECK(cu.MemcpyDtoHAsync(pageable, a + 64, 64, second));
    CHECK(cu.EventRecord(event, second));
    CHECK(cu.EventSynchronize(event));

    CHECK(cu.StreamBeginCapture(second, CAPTURE_GLOBAL));
    nap(function, (Mix){b, 0, 1}, second);
    CHECK(cu.StreamEndCapture(second, &graph));
    CHECK(cu.GraphInstantiateWithFlags(&executable, graph, 0));
    CHECK(cu.GraphLaunch(executable, second));
    CHECK(cu.MemFreeAsync(b, second));
    CHECK(cu.CtxSynchronize13(context));

    /* The legacy stream follows a blocking one without being asked. */
    Handle blocking;
    CHECK(cu.StreamCreate(&blocking, 0));
    nap(function, (Mix){0, 0, 1}, blocking);
    CHECK(cu.MemcpyHtoD(a, pageable, 64));
    CHECK(cu.CtxSynchronize());

    if (getenv("KILL_ME")) {
        nap(function, (Mix){0, 0, 60 * 1000}, first);
        usleep(700 * 1000);
        raise(SIGKILL);
    }
}
