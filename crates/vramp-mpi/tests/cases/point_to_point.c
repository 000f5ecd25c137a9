/* Sends and receives round a ring, in every mode and with every way to complete them. */
#include "cases.h"

enum { TAG = 7, UNUSED_TAG = 999, SPARE = 5, SMALL = 301, LONG = 300007 };

typedef int Send(const void *, Count, MPI_Datatype, int, int, MPI_Comm);
typedef int Post(const void *, Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static const char *MODES[] = {"standard", "synchronous", "buffered", "ready"};
static const char *ENDS[] = {"Wait", "Waitall", "Waitany", "Waitsome", "Test", "Testall", "Testany", "Testsome"};

/* Completes a receive and a send, and gives the status of the first. */
static MPI_Status complete(int end, MPI_Request requests[2]) {
    MPI_Status statuses[2], received = {0};
    before_call();
    for (int left = 2, done, which[2]; left; left -= done) {
        int flag = 1;
        done = 1, which[0] = 2 - left, which[1] = 1;
        switch (end) {
        case 0: MPI_Wait(&requests[which[0]], statuses); break;
        case 1: MPI_Waitall(done = 2, requests, statuses); break;
        case 2: MPI_Waitany(2, requests, which, statuses); break;
        case 3: MPI_Waitsome(2, requests, &done, which, statuses); break;
        case 4: MPI_Test(&requests[which[0]], &flag, statuses); break;
        case 5: MPI_Testall(done = 2, requests, &flag, statuses); break;
        case 6: MPI_Testany(2, requests, which, &flag, statuses); break;
        default: MPI_Testsome(2, requests, &done, which, statuses);
        }
        if (!flag) done = 0;
        for (int i = 0; i < done; i++)
            if (which[i] == 0) received = statuses[i];
    }
    return received;
}

/* Each receive has room to spare, which must stay as it was. */
static void modes(Count count) {
    Send *sends[] = {C(Send), C(Ssend), C(Bsend), C(Rsend)};
    Post *posts[] = {C(Isend), C(Issend), C(Ibsend), C(Irsend)};
    Post *inits[] = {C(Send_init), C(Ssend_init), C(Bsend_init), C(Rsend_init)};
    MPI_Request requests[2];
    MPI_Status status;
    for (int mode = 0; mode < LENGTH(MODES); mode++) {
        CASE("a %s send of %ld", MODES[mode], (long)count) {
            int *out = ints(count), *in = ints(count + SPARE);
            RUN(C(Irecv)(in, count + SPARE, MPI_INT, previous, TAG, comm, requests));
            MPI_Barrier(comm);
            RUN(sends[mode](out, count, MPI_INT, next, TAG, comm));
            RUN(MPI_Wait(requests, MPI_STATUS_IGNORE));
        }
        for (int end = mode; end < LENGTH(ENDS); end += LENGTH(MODES))
            CASE("a non-blocking %s send of %ld, and %s", MODES[mode], (long)count, ENDS[end]) {
                int *out = ints(count), *in = ints(count + SPARE);
                RUN(C(Irecv)(in, count + SPARE, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, requests));
                MPI_Barrier(comm);
                RUN(posts[mode](out, count, MPI_INT, next, TAG, comm, requests + 1));
                status = complete(end, requests);
                note_status(&status, MPI_INT);
                EXPECT(requests[0] == MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);
            }
        CASE("a persistent %s send of %ld", MODES[mode], (long)count) {
            int *out = ints(count), *in = ints(count + SPARE);
            RUN(C(Recv_init)(in, count + SPARE, MPI_INT, previous, TAG, comm, requests));
            RUN(inits[mode](out, count, MPI_INT, next, TAG, comm, requests + 1));
            for (int round = 0; round < 2; round++) {
                refill(out), refill(in);
                RUN(MPI_Start(requests));
                MPI_Barrier(comm);
                RUN(MPI_Startall(1, requests + 1));
                status = complete(mode + 4 * round, requests);
                note_status(&status, MPI_INT), note_contents(in, (count + SPARE) * sizeof(int));
            }
            /* Waiting for an inactive request delivers nothing. */
            refill(in);
            MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
            MPI_Request_free(requests), MPI_Request_free(requests + 1);
        }
    }
}

static void receives(Count count) {
    const char *ways[] = {"Recv", "Mrecv", "Imrecv", "Request_get_status", "Recv after Request_free"};
    MPI_Request sending, request;
    MPI_Message message;
    MPI_Status status;
    for (int way = 0; way < LENGTH(ways); way++)
        CASE("%s of %ld", ways[way], (long)count) {
            int *out = ints(count), *in = ints(count + SPARE), flag = 0;
            RUN(C(Isend)(out, count, MPI_INT, next, TAG, comm, &sending));
            if (way == 4) MPI_Request_free(&sending);
            if (way == 1 || way == 2) MPI_Mprobe(previous, TAG, comm, &message, &status);
            if (way == 0 || way == 4) RUN(C(Recv)(in, count + SPARE, MPI_INT, previous, TAG, comm, &status));
            if (way == 1) RUN(C(Mrecv)(in, count + SPARE, MPI_INT, &message, &status));
            if (way == 2) RUN(C(Imrecv)(in, count + SPARE, MPI_INT, &message, &request));
            if (way == 3) RUN(C(Irecv)(in, count + SPARE, MPI_INT, previous, TAG, comm, &request));
            while (way == 3 && !flag) MPI_Request_get_status(request, &flag, MPI_STATUS_IGNORE);
            if (way == 3) note_contents(in, count * sizeof(int));
            if (way == 2 || way == 3) RUN(MPI_Wait(&request, &status));
            note_status(&status, MPI_INT);
            MPI_Wait(&sending, MPI_STATUS_IGNORE);
            MPI_Barrier(comm);
        }
}

static void exchanges(Count count) {
    MPI_Status status;
    CASE("Sendrecv and Sendrecv_replace of %ld", (long)count) {
        int *out = ints(count), *in = ints(count + SPARE), *both = ints(count);
        RUN(C(Sendrecv)(out, count, MPI_INT, next, TAG, in, count + SPARE, MPI_INT, previous, TAG, comm, &status));
        note_status(&status, MPI_INT);
        RUN(C(Sendrecv_replace)(both, count, MPI_INT, next, TAG, previous, TAG, comm, MPI_STATUS_IGNORE));
    }
#if MPI_VERSION >= 4
    MPI_Request request;
    CASE("Isendrecv and Isendrecv_replace of %ld", (long)count) {
        int *out = ints(count), *in = ints(count + SPARE), *both = ints(count);
        RUN(C(Isendrecv)(out, count, MPI_INT, next, TAG, in, count + SPARE, MPI_INT, previous, TAG, comm, &request));
        RUN(MPI_Wait(&request, MPI_STATUS_IGNORE));
        RUN(C(Isendrecv_replace)(both, count, MPI_INT, next, TAG, previous, TAG, comm, &request));
        RUN(MPI_Wait(&request, MPI_STATUS_IGNORE));
    }
#endif
}

static void nothing_arrives(void) {
    MPI_Request request;
    MPI_Status status;
    CASE("MPI_PROC_NULL, and a cancelled receive") {
        int *out = ints(SMALL), *in = ints(SMALL), is_cancelled;
        RUN(C(Sendrecv)(out, SMALL, MPI_INT, MPI_PROC_NULL, TAG, in, SMALL, MPI_INT, MPI_PROC_NULL, TAG, comm, &status));
        note_status(&status, MPI_INT);
        RUN(C(Irecv)(in, SMALL, MPI_INT, previous, UNUSED_TAG, comm, &request));
        MPI_Cancel(&request);
        RUN(MPI_Wait(&request, &status));
        EXPECT(!MPI_Test_cancelled(&status, &is_cancelled) && is_cancelled);
    }
}

static void many_at_once(void) {
    enum { MESSAGES = 40 };
    MPI_Request requests[2 * MESSAGES];
    CASE("neighbouring messages in one buffer") {
        char *out = (char *)ints(MESSAGES), *in = (char *)ints(MESSAGES);
        for (int i = 0; i < MESSAGES; i++) {
            C(Irecv)(in + 3 * i, 3, MPI_BYTE, previous, i, comm, requests + i);
            C(Isend)(out + 3 * i, 1 + i % 3, MPI_BYTE, next, i, comm, requests + MESSAGES + i);
        }
        RUN(MPI_Waitall(2 * MESSAGES, requests, MPI_STATUSES_IGNORE));
    }
}

void point_to_point(void) {
    int bytes = 8 * LONG * sizeof(int);
    void *attached = device_alloc(bytes), *detached;
    MPI_Buffer_attach(attached, bytes);
    modes(SMALL), receives(SMALL), exchanges(SMALL), nothing_arrives(), many_at_once();
    is_paging = false;
    modes(0), receives(0), exchanges(0);
    modes(LONG), receives(LONG), exchanges(LONG);
    for (placement = EVEN_RANKS; placement < PLACEMENTS; placement++) exchanges(SMALL);
    MPI_Buffer_detach(&detached, &bytes);
    EXPECT(detached == attached);
    device_free(attached);
}
