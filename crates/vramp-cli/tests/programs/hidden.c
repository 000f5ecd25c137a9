/* Kernels that reach buffers through pointers which no scan can see. */
#include "support.h"

#include <unistd.h>

#define LEN (4 * MIB)

static void (*fault)(void);

static int is_mapped(Addr at) {
    int ends[2];
    EXPECT(pipe(ends) == 0);
    int is_readable = write(ends[1], (void *)at, 1) == 1;
    close(ends[0]), close(ends[1]);
    return is_readable;
}

/* `to` is inverted, and `from` is in plain sight. */
static void body(const void *params) {
    const Mix *p = params;
    for (size_t offset = 0; offset < LEN; offset += 4096)
        if (!is_mapped(~p->to + offset)) return fault();
    mix_bytes((void *)~p->to, (void *)p->from, LEN);
}

void run(void) {
    fault = driver_symbol("standinFault");
    Handle kernel = define_kernel("sly_kernel", body, (size_t[]){0}, (size_t[]){sizeof(Mix)}, 1);
    Handle streams[] = {new_stream(), new_stream()};
    Buffer buffers[2][5];
    for (int i = 0; i < 10; i++) buffers[i % 2][i / 2] = new_buffer(LEN);
    for (int step = 0; step < 20; step++) {
        Buffer *own = buffers[step % 2], to = own[step % 5], from = own[(step + 2) % 5];
        Mix p = {~to.at, from.at, LEN};
        CHECK(cu.LaunchKernel(kernel, ONE_THREAD, streams[step % 2], (void *[]){&p}, NULL));
        mix_bytes(to.model, from.model, LEN);
        mix(from, own[(step + 3) % 5], streams[step % 2]);
    }
    CHECK(cu.CtxSynchronize());
    for (int i = 0; i < 10; i++) VERIFY(buffers[i % 2][i / 2]);
}
