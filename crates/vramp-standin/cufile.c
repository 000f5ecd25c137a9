// A test-only libcufile.so.0 over the stand-in driver. It refuses all that the real one would refuse or
// would quietly copy through host memory, and reports that on stderr, in a line that starts with `stand-in:`.
// It declines, as for a file system that it does not serve, every file with "declined" in its name.
// Compiled after cufile.h, it checks its own declarations against that.

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct { int err, cu_err; } Status;
typedef struct { int type; union { int fd; void *handle; } handle; const void *fs_ops; } Description;

#define CONSTANTS(X) \
    X(HANDLE_TYPE_OPAQUE_FD, 1) X(DRIVER_NOT_INITIALIZED, 5001) X(CUDA_MEMORY_TYPE_INVALID, 5013) \
    X(CUDA_POINTER_RANGE_ERROR, 5014) X(CUDA_CONTEXT_MISMATCH, 5015) X(INVALID_MAPPING_RANGE, 5017) \
    X(INVALID_FILE_TYPE, 5018) X(DIO_NOT_SET, 5020) X(INVALID_VALUE, 5022) X(MEMORY_ALREADY_REGISTERED, 5023) \
    X(MEMORY_NOT_REGISTERED, 5024) X(HANDLE_NOT_REGISTERED, 5027) X(HANDLE_ALREADY_REGISTERED, 5028) \
    X(GPU_MEMORY_PINNING_FAILED, 5036)
#define DEFINE(name, value) name = value,
enum { CONSTANTS(DEFINE) };

#ifdef CUFILEOP_BASE_ERR
#define SAME_VALUE(name, value) _Static_assert(CU_FILE_##name == value, #name);
#define SAME_PLACE(own, real, field) \
    _Static_assert(sizeof(own) == sizeof(real) && offsetof(own, field) == offsetof(real, field), #field);
CONSTANTS(SAME_VALUE)
SAME_PLACE(Status, CUfileError_t, err)
SAME_PLACE(Status, CUfileError_t, cu_err)
SAME_PLACE(Description, CUfileDescr_t, type)
SAME_PLACE(Description, CUfileDescr_t, handle.fd)
SAME_PLACE(Description, CUfileDescr_t, fs_ops)
// The compiler now holds each definition below against its prototype.
#define Status CUfileError_t
#define Description CUfileDescr_t
#endif

enum { ALIGNMENT = 4096, MOST_BUFFERS = 64, MOST_FILES = 4096 };
enum { POINTER_CONTEXT = 1, POINTER_MEMORY_TYPE = 2, POINTER_RANGE_START = 11, POINTER_RANGE_SIZE = 12 };
enum { MEMORY_DEVICE = 2 };

// Tests read and set this, while no call runs.
struct {
    uint64_t opens, offers, files, registrations, buffers, transfers, misuses;
    // Driver calls that it made on other threads than vramp's workers, where a preload would see them.
    uint64_t calls_off_workers;
    // The transfer with this number fails with `fault` if that is below 0, or else moves at most `fault` bytes.
    uint64_t faulty_transfer;
    int64_t fault;
    uint64_t refuses_buffers;
} standinCufile;

typedef struct { const void *start; size_t len; uint64_t context; int is_busy; } Buffer;
static Buffer buffers[MOST_BUFFERS];
// By descriptor. A handle is the address of an entry, which holds the file's inode.
static ino_t files[MOST_FILES];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int (*get_attribute)(void *, int, const void *);
static int (*get_context)(uint64_t *);

static void unlock(int *unused) { (void)unused, pthread_mutex_unlock(&lock); }
#define LOCKED __attribute__((cleanup(unlock))) int locked = pthread_mutex_lock(&lock)

static int misuse(int code, const char *what) {
    standinCufile.misuses++;
    fprintf(stderr, "stand-in: cuFile was given %s\n", what);
    return code;
}

static Status status(int code) { return (Status){code, 0}; }

// 0 where the driver knows nothing of the address.
static uint64_t attribute(int which, const void *address) {
    uint64_t value = 0;
    char thread[16];
    pthread_getname_np(pthread_self(), thread, sizeof thread);
    standinCufile.calls_off_workers += strcmp(thread, "vramp-files") != 0;
    get_attribute(&value, which, address);
    return value;
}

static uint64_t current_context(void) {
    uint64_t context = 0;
    get_context(&context);
    return context;
}

static Buffer *buffer_at(const void *start) {
    for (Buffer *buffer = buffers; buffer < buffers + MOST_BUFFERS; buffer++)
        if (buffer->start == start) return buffer;
    return NULL;
}

// The descriptor, or -1 unless the handle is registered and its file is still open.
static int descriptor_of(void *handle) {
    size_t fd = ((uintptr_t)handle - (uintptr_t)files) / sizeof *files;
    struct stat about;
    return fd < MOST_FILES && fstat(fd, &about) == 0 && about.st_ino == files[fd] ? (int)fd : -1;
}

Status cuFileDriverOpen(void) {
    LOCKED;
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver) return status(DRIVER_NOT_INITIALIZED);
    get_attribute = dlsym(driver, "cuPointerGetAttribute");
    get_context = dlsym(driver, "cuCtxGetCurrent");
    standinCufile.opens++;
    return status(0);
}

Status cuFileHandleRegister(void **handle, Description *description) {
    LOCKED;
    int fd = description->handle.fd;
    struct stat about;
    char link[32], path[4096] = "";
    standinCufile.offers++;
    if (!get_context) return status(misuse(DRIVER_NOT_INITIALIZED, "a file before it was opened"));
    if ((int)description->type != HANDLE_TYPE_OPAQUE_FD || description->fs_ops || fd >= MOST_FILES || fstat(fd, &about))
        return status(misuse(INVALID_VALUE, "a bad description"));
    if (!S_ISREG(about.st_mode)) return status(INVALID_FILE_TYPE);
    if (!(fcntl(fd, F_GETFL) & O_DIRECT)) return status(misuse(DIO_NOT_SET, "a file without O_DIRECT"));
    if (files[fd]) return status(misuse(HANDLE_ALREADY_REGISTERED, "a descriptor twice"));
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) < 0 || strstr(strrchr(path, '/'), "declined"))
        return status(HANDLE_NOT_REGISTERED);
    files[fd] = about.st_ino;
    *handle = &files[fd];
    standinCufile.files++;
    return status(0);
}

void cuFileHandleDeregister(void *handle) {
    LOCKED;
    int fd = descriptor_of(handle);
    if (fd < 0) misuse(0, "a stale handle to deregister");
    else files[fd] = 0, standinCufile.files--;
}

Status cuFileBufRegister(const void *start, size_t len, int flags) {
    LOCKED;
    if (!get_context) return status(misuse(DRIVER_NOT_INITIALIZED, "a buffer before it was opened"));
    if (flags || !len || ((uintptr_t)start | len) % ALIGNMENT) return status(misuse(INVALID_VALUE, "a misaligned buffer"));
    // Mapped frames and pools' memory belong to no context.
    uint64_t context = attribute(POINTER_CONTEXT, start);
    if (!context || attribute(POINTER_MEMORY_TYPE, start) != MEMORY_DEVICE)
        return status(misuse(CUDA_MEMORY_TYPE_INVALID, "memory that is not from cuMemAlloc"));
    if (context != current_context()) return status(misuse(CUDA_CONTEXT_MISMATCH, "a buffer of another context"));
    if ((uintptr_t)start + len > attribute(POINTER_RANGE_START, start) + attribute(POINTER_RANGE_SIZE, start))
        return status(misuse(CUDA_POINTER_RANGE_ERROR, "a buffer that leaves its block"));
    if (buffer_at(start)) return status(misuse(MEMORY_ALREADY_REGISTERED, "a buffer twice"));
    Buffer *place = buffer_at(NULL);
    if (!place || standinCufile.refuses_buffers) return status(GPU_MEMORY_PINNING_FAILED);
    *place = (Buffer){start, len, context, 0};
    standinCufile.registrations++, standinCufile.buffers++;
    return status(0);
}

Status cuFileBufDeregister(const void *start) {
    LOCKED;
    Buffer *buffer = start ? buffer_at(start) : NULL;
    if (!buffer || buffer->is_busy) return status(misuse(MEMORY_NOT_REGISTERED, "an unknown or busy buffer to deregister"));
    if (attribute(POINTER_CONTEXT, start) != buffer->context) misuse(0, "a buffer to deregister that was freed");
    buffer->start = NULL;
    standinCufile.buffers--;
    return status(0);
}

// Gives the length to move, having marked the buffer busy, or else what the transfer returns.
static ssize_t begin(void *handle, const void *start, size_t len, off_t offset, off_t skip) {
    LOCKED;
    Buffer *buffer = start ? buffer_at(start) : NULL;
    if (descriptor_of(handle) < 0) return -misuse(HANDLE_NOT_REGISTERED, "a stale handle");
    if (!buffer) return -misuse(MEMORY_NOT_REGISTERED, "a buffer that is not registered");
    if (buffer->is_busy) return -misuse(INVALID_VALUE, "a buffer that another transfer uses");
    if (attribute(POINTER_CONTEXT, start) != buffer->context || current_context() != buffer->context)
        return -misuse(CUDA_CONTEXT_MISMATCH, "a buffer that was freed, or is of another context");
    if (!len || (len | offset | skip) % ALIGNMENT) return -misuse(INVALID_VALUE, "a misaligned transfer");
    if (skip + len > buffer->len) return -misuse(INVALID_MAPPING_RANGE, "a transfer that leaves its buffer");
    if (++standinCufile.transfers == standinCufile.faulty_transfer) {
        if (standinCufile.fault <= 0) return errno = EIO, standinCufile.fault;
        if ((size_t)standinCufile.fault < len) len = standinCufile.fault;
    }
    buffer->is_busy = 1;
    return len;
}

static ssize_t end(const void *start, ssize_t result) {
    LOCKED;
    buffer_at(start)->is_busy = 0;
    return result;
}

// The stand-in driver's VRAM is this process's memory.
ssize_t cuFileRead(void *handle, void *start, size_t len, off_t offset, off_t skip) {
    ssize_t bytes = begin(handle, start, len, offset, skip);
    return bytes <= 0 ? bytes : end(start, pread((ino_t *)handle - files, (char *)start + skip, bytes, offset));
}

ssize_t cuFileWrite(void *handle, const void *start, size_t len, off_t offset, off_t skip) {
    ssize_t bytes = begin(handle, start, len, offset, skip);
    return bytes <= 0 ? bytes : end(start, pwrite((ino_t *)handle - files, (const char *)start + skip, bytes, offset));
}
