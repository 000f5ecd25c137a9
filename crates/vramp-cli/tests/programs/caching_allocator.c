/* Stands in for PyTorch's libc10_cuda: it makes the same calls of other libraries, in the same order.
 * With -DBELOW it stands in for those libraries. */
#include <stddef.h>
#include <stdint.h>

typedef struct {
    int8_t kind, index;
} Device;

typedef struct {
    uint64_t device, id;
} Stream;

int cudaMalloc(void **at, size_t len);
void report(void *at, long change, size_t allocated, size_t reserved, Device device)
    __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");
void report_no_memory(long len, size_t allocated, size_t reserved, Device device)
    __asm__("_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE");

#ifdef BELOW
int (*driver_alloc)(void **, size_t);
long reported;

int cudaMalloc(void **at, size_t len) {
    return driver_alloc(at, len);
}

void report(void *at, long change, size_t allocated, size_t reserved, Device device) {
    reported += at && allocated == 1 && reserved == 2 && device.kind == 1 ? change : 1;
}

void report_no_memory(long len, size_t allocated, size_t reserved, Device device) {
    report(&len, len, allocated, reserved, device);
}
#else
void *current_stream;

Stream get_current(int8_t device) __asm__("_ZN3c104cuda20getCurrentCUDAStreamEa");
Stream get_current(int8_t device) {
    return (Stream){device, (uint64_t)current_stream};
}

void *get_handle(const Stream *stream) __asm__("_ZNK3c104cuda10CUDAStream6streamEv");
void *get_handle(const Stream *stream) {
    return (void *)stream->id;
}

void *new_segment(size_t len) {
    void *at;
    return cudaMalloc(&at, len) ? NULL : at;
}

void report_block(void *at, long change) {
    report(at, change, 1, 2, (Device){1, 0});
}

void give_up(long len) {
    report_no_memory(len, 1, 2, (Device){1, 0});
}
#endif
