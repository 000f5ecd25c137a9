/* vramp's C interface: GPU buffers that keep one address for life, within a VRAM budget, paged to
 * host memory and disk, and read from and written to files; and tasks that declare their data.
 *
 * - A call returns VRAMP_OK or an error, and writes its results, which come last, only on success.
 * - Any thread may make any call. None works in the child of a fork once vramp has started.
 * - A device is a number from 0 to below vramp_device_count(). It starts at its first use.
 * - Under `vramp run`, these calls and the program's own CUDA allocations share one runtime, and vramp
 *   brings in the buffers that each kernel names. Without it vramp sees none of your kernels, so they
 *   may use a buffer only between vramp_pin() and vramp_unpin(). vramp's own calls need no pin.
 * - Later versions only add: functions, statuses, keys, and fields at the end of each struct whose
 *   size you pass, and of vramp_frame. */
#ifndef VRAMP_H
#define VRAMP_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Errors */

typedef int vramp_status;
enum {
    VRAMP_OK = 0,
    VRAMP_ERROR_INVALID = 1,       /* a bad argument or setting */
    VRAMP_ERROR_OUT_OF_MEMORY = 2, /* every tier is full, or the budget is too small */
    VRAMP_ERROR_UNAVAILABLE = 3,   /* no driver, no GPU, or a feature that this set-up lacks */
    VRAMP_ERROR_DEVICE = 4,        /* the driver failed a call, or reported an earlier fault */
    VRAMP_ERROR_FILE = 5,          /* a file is missing, short, changed or damaged, or its disk is full */
    VRAMP_ERROR_STATE = 6,         /* not now: too late to configure, a capturing stream, a forked child */
    VRAMP_ERROR_INTERNAL = 7,      /* a bug in vramp */
    VRAMP_ERROR_TASK = 8           /* a task failed */
};

/* One line on this thread's last failed call, or "". It lasts until the thread's next failure. */
const char *vramp_last_error(void);

/* The version of the runtime in use, such as "0.1.0". */
const char *vramp_version(void);

/* Set-up */

/* Sets an option, before any device has started.
 *
 *   key        value                       default
 *   "vram"     "4GiB", "50%", ...          VRAMP_VRAM, or what the device has free, less a margin
 *   "host"     likewise                    VRAMP_HOST, or a safe share of host memory
 *   "disk"     "DIR" or "DIR:SIZE"         VRAMP_DISK, or no disk tier
 *   "policy"   as `vramp run --policy`     VRAMP_POLICY, or "predict"
 *   "graph_cache"  a size, or "0" for none  VRAMP_GRAPH_CACHE, or "512MiB"
 *   "backend"  "cuda", "hip" or "cpu"      VRAMP_BACKEND, or that of the machine's GPU
 *   "devices"  "0,0,1": each one's GPU     VRAMP_DEVICES, or one for each GPU
 *
 * Under `vramp run`, an option that its user gave wins, and the call succeeds without effect.
 * Each device has a budget of its own; by default those on one GPU divide it.
 * The "cpu" back end needs no GPU. Its addresses are plain pointers, usable while they are pinned. */
vramp_status vramp_configure(const char *key, const char *value);

/* "cuda", "hip" or "cpu", as a static string. */
vramp_status vramp_backend(const char **name);

/* 1 if vramp sees the program's kernels, as under `vramp run`, so that they need no pins; else 0.
 * It is 0 if two devices share a GPU, since `vramp run` pages only the first for the program. */
vramp_status vramp_sees_launches(int *sees);

/* The number of devices. With no GPU, and another back end than "cpu", it is an error. */
vramp_status vramp_device_count(int *count);

/* The driver's number for a device's GPU, or -1 on the "cpu" back end. */
vramp_status vramp_device_ordinal(int device, int *ordinal);

/* The budget */

/* The most VRAM that vramp may hold on a device. */
vramp_status vramp_get_budget(int device, uint64_t *bytes);

/* Changes that, to no more than the device started with. Lowering it pages buffers out. */
vramp_status vramp_set_budget(int device, uint64_t bytes);

/* Gives unused VRAM back to the driver, until at most `keep` bytes are held or none is unused. */
vramp_status vramp_trim(int device, uint64_t keep);

/* Keeps `bytes` of VRAM however long they are unused. Unused VRAM above that goes back at each
 * vramp_stream_synchronize(), and when idle. Without a threshold, all of it goes back after a while. */
vramp_status vramp_set_release_threshold(int device, uint64_t bytes);

/* Streams */

/* A CUstream, cudaStream_t or hipStream_t of a call's device, or one from vramp_stream_create().
 * NULL is the legacy default stream; cudaStreamLegacy and cudaStreamPerThread work too, even on a thread
 * with no current context. It must be in the device's primary context, which the CUDA runtime uses.
 * A stream that is being captured is refused. On the "cpu" back end, NULL is a stream like any other. */
typedef void *vramp_stream;

/* Makes a stream that is ordered against no other. */
vramp_status vramp_stream_create(int device, vramp_stream *stream);

/* Destroys a stream from vramp_stream_create(). Its queued work still runs. */
vramp_status vramp_stream_destroy(int device, vramp_stream stream);

/* Waits for a stream's queued work. */
vramp_status vramp_stream_synchronize(int device, vramp_stream stream);

/* Buffers */

/* Allocates `bytes`, above 0, for the work queued on `stream` from now on. The buffer is aligned to
 * 512 bytes, and its contents are undefined. Another stream must be ordered after this point to use it. */
vramp_status vramp_alloc(int device, uint64_t bytes, vramp_stream stream, void **buffer);

/* Frees a buffer, with any pins that it has, after the work now on `stream`. NULL is ignored. */
vramp_status vramp_free(void *buffer, vramp_stream stream);

/* Brings a buffer in, and keeps it in place until each pin has had its vramp_unpin(). */
vramp_status vramp_pin(void *buffer);

/* Takes one pin away after the work now on `stream`. It does not wait. */
vramp_status vramp_unpin(void *buffer, vramp_stream stream);

/* Copy between host memory and any part of one buffer, after the work now on `stream`, and return
 * when that is done. The part may be larger than the budget. */
vramp_status vramp_upload(void *to, const void *from, uint64_t bytes, vramp_stream stream);
vramp_status vramp_download(void *to, const void *from, uint64_t bytes, vramp_stream stream);

/* Reductions */

enum {
    VRAMP_OP_SUM = 0,              /* this and the next: integers, floats, complex */
    VRAMP_OP_PRODUCT = 1,
    VRAMP_OP_MIN = 2,              /* this and the next: integers, floats */
    VRAMP_OP_MAX = 3,
    VRAMP_OP_LOGICAL_AND = 4,      /* these three: integers, bool */
    VRAMP_OP_LOGICAL_OR = 5,
    VRAMP_OP_LOGICAL_XOR = 6,
    VRAMP_OP_BIT_AND = 7,          /* these three: integers, byte */
    VRAMP_OP_BIT_OR = 8,
    VRAMP_OP_BIT_XOR = 9,
    VRAMP_OP_MINLOC = 10,          /* this and the next: pairs */
    VRAMP_OP_MAXLOC = 11
};

enum {
    VRAMP_TYPE_INT8 = 0,
    VRAMP_TYPE_UINT8 = 1,
    VRAMP_TYPE_INT16 = 2,
    VRAMP_TYPE_UINT16 = 3,
    VRAMP_TYPE_INT32 = 4,
    VRAMP_TYPE_UINT32 = 5,
    VRAMP_TYPE_INT64 = 6,
    VRAMP_TYPE_UINT64 = 7,
    VRAMP_TYPE_FLOAT16 = 8,
    VRAMP_TYPE_BFLOAT16 = 9,
    VRAMP_TYPE_FLOAT32 = 10,
    VRAMP_TYPE_FLOAT64 = 11,
    VRAMP_TYPE_COMPLEX64 = 12,     /* two floats */
    VRAMP_TYPE_COMPLEX128 = 13,
    VRAMP_TYPE_BOOL = 14,          /* one byte */
    VRAMP_TYPE_BYTE = 15,
    VRAMP_TYPE_FLOAT_INT = 16,     /* pairs from here on: struct { float value; int index; } */
    VRAMP_TYPE_DOUBLE_INT = 17,
    VRAMP_TYPE_LONG_INT = 18,
    VRAMP_TYPE_SHORT_INT = 19,
    VRAMP_TYPE_INT_INT = 20,
    VRAMP_TYPE_FLOAT_FLOAT = 21,
    VRAMP_TYPE_DOUBLE_DOUBLE = 22
};

/* Sets out[i] = a[i] op b[i] for `count` elements, in the order of `stream`. `out` is `a`, is `b`, or
 * overlaps neither. Each operand may have any alignment, and be in any memory: part of a buffer, even
 * one larger than the budget, or other device, managed or host memory.
 *
 * On a GPU, the call may wait for the stream if an operand is in pageable memory, or if none is in
 * device memory. Memory that is not vramp's must last until the work has run. The bits of the result
 * never depend on where it is computed. */
vramp_status vramp_reduce(int device, int op, int type, const void *a, const void *b, void *out,
                          uint64_t count, vramp_stream stream);

/* Files */

/* An open file. It is never 0, and no number is used twice. */
typedef uint64_t vramp_file;

enum {
    VRAMP_FILE_READ = 0,  /* an existing file, to read */
    VRAMP_FILE_WRITE = 1, /* an existing file, to read and write */
    VRAMP_FILE_CREATE = 2 /* a new or emptied file, to read and write */
};

/* Bytes of a file and their place in device memory: a vramp buffer or any other, at any alignment. */
typedef struct vramp_part {
    void *address;
    uint64_t offset;
    uint64_t bytes;
} vramp_part;

/* Opens a file. Reads fail, and name it, if another writer changes it afterwards. */
vramp_status vramp_file_open(const char *path, int access, vramp_file *file);

/* Its size. */
vramp_status vramp_file_size(vramp_file file, uint64_t *bytes);

/* Closes it. Buffers from vramp_file_map() live on. */
vramp_status vramp_file_close(vramp_file file);

/* Move `count` parts, after the work now on `stream` and before its later work. The calls wait for
 * the file, and so report its errors themselves. A part past the file's end fails a read. */
vramp_status vramp_file_read(int device, vramp_file file, const vramp_part *parts, size_t count,
                             vramp_stream stream);
vramp_status vramp_file_write(int device, vramp_file file, const vramp_part *parts, size_t count,
                              vramp_stream stream);

/* Makes a buffer, for any stream, whose home is `bytes` of the file from `offset`. It loads at first
 * use, and while unchanged it takes no host memory. Changes never reach the file, which must be open
 * with VRAMP_FILE_READ. vramp_free() frees the buffer. */
vramp_status vramp_file_map(int device, vramp_file file, uint64_t offset, uint64_t bytes, void **buffer);

/* Plans */

/* The offsets that `vramp plan -o` wrote. It is never 0, and no number is used twice. */
typedef uint64_t vramp_plan;

/* Reads a plan, and checks it for overlaps and alignment. */
vramp_status vramp_plan_open(const char *path, vramp_plan *plan);

/* The size of its block, which is its peak. */
vramp_status vramp_plan_size(vramp_plan plan, uint64_t *bytes);

/* Allocates its block as vramp_alloc() does, at an address that suits every alignment in the plan. Those
 * must be powers of two up to 1 GiB. The block is one buffer: pin it and free it as a whole. */
vramp_status vramp_plan_alloc(int device, vramp_plan plan, vramp_stream stream, void **block);

/* Where the buffer with this id lies in a block: its address is (char *)block + offset. */
vramp_status vramp_plan_find(vramp_plan plan, const char *id, uint64_t *offset, uint64_t *bytes);

/* Closes it. Its blocks live on. */
vramp_status vramp_plan_close(vramp_plan plan);

/* The graph cache */

/* Launches your cudaGraph_t or hipGraph_t on `stream`. The device's cache updates an executable of the same
 * topology if it has one, and else makes one. The graph stays yours: change or destroy it once the call
 * returns, but keep no executable of your own of one with memory or conditional nodes.
 * `buffers` point into the `count` vramp buffers that it uses, which stay in place until it has run.
 * Pinned ones need not be listed, nor any under `vramp run`. */
vramp_status vramp_graph_launch(int device, void *graph, void *const *buffers, size_t count,
                                vramp_stream stream);

/* Changes the cap on a device's graph cache, and evicts what is then too much. 0 turns it off. */
vramp_status vramp_set_graph_cache(int device, uint64_t bytes);

/* Statistics */

/* In place of a device: all that have started, added up. */
enum { VRAMP_ALL_DEVICES = -1 };

typedef struct vramp_stats {
    uint64_t budget_bytes;
    uint64_t host_limit_bytes;
    uint64_t allocations;
    uint64_t live_bytes; /* the sizes of live buffers */
    uint64_t peak_live_bytes;
    uint64_t held_bytes; /* VRAM */
    uint64_t peak_held_bytes;
    uint64_t host_bytes; /* pinned host memory */
    uint64_t peak_host_bytes;
    uint64_t pinned_bytes; /* buffers that cannot be paged now */
    uint64_t bytes_in;     /* paged into VRAM */
    uint64_t bytes_out;    /* paged out of it */
    uint64_t disk_read_bytes;
    uint64_t disk_written_bytes;
    double stall_seconds; /* spent waiting for pages */
    uint64_t graph_hits;    /* graph launches that used an executable again */
    uint64_t graph_misses;  /* those that needed a new one */
    uint64_t graph_updates; /* the hits that set their executable's parameters first */
    uint64_t graph_evictions;
    uint64_t graph_nodes; /* in the graph cache now */
    uint64_t graph_bytes; /* their device and host memory, estimated */
    uint64_t peak_graph_bytes;
    uint64_t file_read_bytes; /* from your files, on request or for file-backed buffers */
    uint64_t file_written_bytes;
    uint64_t file_cached_bytes; /* of those read, what the page cache had */
    uint64_t gds_read_bytes;    /* of those read, what went through GPUDirect Storage */
    uint64_t gds_written_bytes;
} vramp_stats;

/* Fills the first `size` bytes of `stats`: pass sizeof(vramp_stats). Fields that it lacks read 0. */
vramp_status vramp_get_stats(int device, vramp_stats *stats, size_t size);

/* Those figures and more, as `vramp run --stats` writes them. The text lasts until this thread asks again. */
vramp_status vramp_get_stats_json(int device, const char **json);

/* Tasks
 *
 * A task names the data that it reads and writes. vramp runs tasks as if in the order of their
 * submission, overlaps those that are independent, picks their devices and moves their data.
 *
 * Callbacks run later, on vramp's threads, and must not throw. They may call any function here but
 * those on their own vramp_tasks. Those still due when the process exits are never called. */

/* A queue of tasks, a piece of its data, and a scope of its tasks. None is 0, and none is used twice. */
typedef uint64_t vramp_tasks;
typedef uint64_t vramp_data;
typedef uint64_t vramp_scope;

/* Makes a queue over `count` different devices, 1 to 64. NULL and 0 mean device 0. */
vramp_status vramp_tasks_create(const int *devices, size_t count, vramp_tasks *tasks);

/* Waits for the tasks so far. Gives the first failure since the last wait, with its task's name. */
vramp_status vramp_tasks_wait(vramp_tasks tasks);

/* Waits likewise, writes registered data back, and destroys the queue with its data and scopes.
 * It does all that even if it reports that a task or a device failed. */
vramp_status vramp_tasks_destroy(vramp_tasks tasks);

typedef struct vramp_task_stats {
    uint64_t tasks;
    uint64_t failed_tasks;
    uint64_t bytes_to_device; /* copies of data; vramp_stats counts paging */
    uint64_t bytes_to_host;
    uint64_t bytes_between_devices;
    uint64_t host_bytes; /* taken for host copies of data */
    uint64_t peak_host_bytes;
} vramp_task_stats;

/* Fills the first `size` bytes of `stats`: pass sizeof(vramp_task_stats). It does not wait. */
vramp_status vramp_tasks_get_stats(vramp_tasks tasks, vramp_task_stats *stats, size_t size);

/* Makes temporary data, which a task must write before any reads it. It takes no memory until then.
 * Data of 0 bytes is a token: it orders tasks, and its address is NULL. `name`, for errors, may be NULL. */
vramp_status vramp_data_create(vramp_tasks tasks, const char *name, uint64_t bytes, vramp_data *data);

/* Makes data whose value and home are your host memory. Leave that to vramp until the data is
 * destroyed, except to read it after vramp_data_fetch(). */
vramp_status vramp_data_register(vramp_tasks tasks, const char *name, uint64_t bytes, void *memory,
                                 vramp_data *data);

typedef struct vramp_allocator {
    void *(*allocate)(uint64_t bytes, void *user); /* NULL fails the task that needs the memory */
    void (*deallocate)(void *memory, uint64_t bytes, void *user);
    void *user;
    void (*release)(void *user); /* NULL, or called exactly once, last, even if the data is refused */
} vramp_allocator;

/* Makes temporary data whose host memory, whenever it needs any, comes from you. `allocator` is copied:
 * start it from zeros, and pass sizeof(vramp_allocator). */
vramp_status vramp_data_create_with(vramp_tasks tasks, const char *name, uint64_t bytes,
                                    const vramp_allocator *allocator, size_t size, vramp_data *data);

/* Has the data copied to host memory after the tasks so far. It does not wait. */
vramp_status vramp_data_push(vramp_tasks tasks, vramp_data data);

/* Does the same, and waits for this data alone. The memory can be read until you submit a task that
 * writes the data, or destroy it. */
vramp_status vramp_data_fetch(vramp_tasks tasks, vramp_data data, const void **memory);

/* Destroys data after the tasks so far. For registered data it waits for them and writes it back, and
 * the memory is yours again even if it reports that a task, a device or the copy failed. */
vramp_status vramp_data_destroy(vramp_tasks tasks, vramp_data data);

/* A task that only writes finds arbitrary contents, and must write them all. */
enum { VRAMP_READ = 1, VRAMP_WRITE = 2, VRAMP_READ_WRITE = 3 };

typedef struct vramp_access {
    vramp_data data;
    int mode;
} vramp_access;

/* What a body is given. It lasts for the call, and the addresses for the work that the body queues. */
typedef struct vramp_frame {
    void *const *addresses; /* one for each access; they may differ from task to task */
    size_t count;
    vramp_stream stream; /* NULL for a host task, and on the "cpu" back end */
    int device;          /* -1 for a host task */
} vramp_frame;

enum { VRAMP_ON_ANY_DEVICE = 0, VRAMP_ON_DEVICE = 1, VRAMP_ON_HOST = 2 };

/* Start from zeros: only `body` is needed.
 *
 * On a GPU the body queues its work on the frame's stream, with the device's context current and no need
 * of pins, and should not wait. On the host and the "cpu" back end it does the work itself, and several
 * run at once. It returns 0, or else fails: what it was to write is then spoilt until it is overwritten,
 * and tasks that read that are skipped. If it returns the status of the last call here that failed, such
 * as vramp_fail(), that call's error is the reason. */
typedef struct vramp_task {
    const char *name;
    const vramp_access *accesses; /* data that is named twice has one address */
    size_t count;
    int (*body)(const vramp_frame *frame, void *user);
    void *user;
    size_t user_bytes;           /* if above 0, the callbacks get a copy of *user, aligned to 16 bytes */
    void (*release)(void *user); /* called exactly once, last, even if the task is skipped or refused */
    int place;                   /* a VRAMP_ON_ constant */
    int device;                  /* for VRAMP_ON_DEVICE: one of the queue's devices */
} vramp_task;

/* Queues a task: pass sizeof(vramp_task). The struct, its name and its accesses are copied. It waits
 * only while the queue is full. Reading data that nothing has written is an error here. */
vramp_status vramp_tasks_submit(vramp_tasks tasks, const vramp_task *task, size_t size);

/* Makes `reason` this thread's last error, and returns VRAMP_ERROR_TASK, for a body to return. */
vramp_status vramp_fail(const char *reason);

/* Makes a scope: tasks that run together on one of the queue's devices, as one CUDA graph. */
vramp_status vramp_scope_create(vramp_tasks tasks, int device, vramp_scope *scope);

/* Adds a task, which is no host task, until the scope's first submission. */
vramp_status vramp_scope_add(vramp_tasks tasks, vramp_scope scope, const vramp_task *task, size_t size);

/* Queues a scope's tasks, any number of times. On a GPU the bodies run under stream capture, and later
 * submissions replay their work without them. On the "cpu" back end they run each time. */
vramp_status vramp_scope_submit(vramp_tasks tasks, vramp_scope scope);

/* Destroys a scope after its submissions so far. */
vramp_status vramp_scope_destroy(vramp_tasks tasks, vramp_scope scope);

#ifdef __cplusplus
}
#endif

#endif
