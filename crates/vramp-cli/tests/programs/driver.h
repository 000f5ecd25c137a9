/* The part of the driver's interface that the programs use, under names of our own. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef unsigned long long Addr;
typedef void *Handle;

enum {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    INVALID_CONTEXT = 201,
    INVALID_HANDLE = 400,
    NOT_READY = 600,
    CONTEXT_IS_DESTROYED = 709,
    NOT_SUPPORTED = 801,
    CAPTURE_UNSUPPORTED = 900,
    CAPTURE_INVALIDATED = 901,
    CAPTURED_EVENT = 907,
};
enum { MEMORY_HOST = 1, MEMORY_DEVICE = 2, MEMORY_UNIFIED = 4 };
enum { STREAM_BLOCKING = 0, STREAM_NON_BLOCKING = 1 };
enum { CAPTURE_GLOBAL = 0, EVENT_UNTIMED = 2, PINNED = 1, ON_DEVICE = 1 };

typedef struct {
    int type, id;
} Location;

typedef struct {
    int type, handle_types;
    Location location;
    uint64_t rest[9];
} PoolProps;

typedef struct {
    int type, handle_types;
    Location location;
    uint64_t rest[2];
} FrameProps;

typedef struct {
    Location location;
    int flags;
} Access;

typedef struct {
    size_t x, y;
    int type;
    void *host;
    Addr device;
    Handle array;
    size_t pitch;
} End2D;

typedef struct {
    End2D from, to;
    size_t width, height;
} Copy2D;

typedef struct {
    size_t x, y, z, level;
    int type;
    void *host;
    Addr device;
    Handle array;
    void *reserved;
    size_t pitch, height;
} End3D;

typedef struct {
    End3D from, to;
    size_t width, height, depth;
} Copy3D;

typedef struct {
    int source_order;
    Location hints[2];
    unsigned flags;
} CopyAttributes;

typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    Handle stream;
    void *attributes;
    unsigned attribute_count;
} LaunchConfig;

#define LATEST 13000
#define DIMENSIONS unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned
#define BATCH Addr *, Addr *, size_t *, size_t, CopyAttributes *, size_t *, size_t

typedef struct {
#define CALL(field, base, symbol, per_thread, first, last, params) int(*field) params;
#include "calls.h"
#undef CALL
} Driver;

/* Filled by `load_driver`. */
extern Driver cu;
/* Whether stream 0 is each thread's own. */
extern int per_thread_streams;

/* Finds every call by one route: "linked", "dlsym", "lookup4" or "lookup5", the last two being
 * cuGetProcAddress with that many arguments. A "+per-thread" after it picks those forms. */
void load_driver(const char *route);
/* Looks a name up in the driver's library. */
void *driver_symbol(const char *name);
