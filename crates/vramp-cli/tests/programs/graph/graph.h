/* The driver's graph calls, found as the CUDA runtime finds them, and short ways to describe nodes. */
#pragma once

#include "../support.h"

enum { NODE_KERNEL, NODE_COPY, NODE_MEMSET, NODE_CHILD = 4, NODE_CONDITIONAL = 13 };
enum { CONDITION_IF, CONDITION_WHILE };
enum { WORD_WAIT = 1, WORD_WRITE = 2, CHILD_MOVED = 1, FOR_DEVICE = 4, DEVICE_UPDATABLE = 13 };

typedef struct {
    Handle function;
    unsigned geometry[7];
    void **params, **extra;
    Handle kernel, context;
} KernelNode;

typedef struct {
    Addr to;
    size_t pitch;
    unsigned value, element;
    size_t width, height;
} MemsetNode;

typedef struct {
    Handle context;
    unsigned count;
    uint64_t (*operations)[6];
    unsigned flags;
} WordsNode;

typedef struct {
    int type, reserved[3];
    union {
        uint64_t padding[30];
        KernelNode kernel;
        MemsetNode memset;
        struct {
            uint64_t unused[2];
            Copy3D shape;
        } copy;
        struct {
            Handle graph;
            int ownership;
        } child;
        struct {
            unsigned *handle;
            int type;
            unsigned count;
            Handle *bodies;
        } conditional;
    };
} AnyNode;

static inline void *look_up(const char *name) {
    int (*find)(const char *, void **, int, uint64_t, int *) = driver_symbol("cuGetProcAddress_v2");
    void *found;
    CHECK(find(name, &found, LATEST, per_thread_streams ? 2 : 0, NULL));
    if (!found) FAIL("the driver lacks %s", name);
    return found;
}

/* Calls the driver by name. Every argument of these calls is a pointer or an integer. */
#define TRY(name, ...) call_with(look_up("cu" #name), (uintptr_t[6]){WORDS(__VA_ARGS__, 0, 0, 0, 0, 0, 0)})
#define WORDS(a, b, c, d, e, f, ...) \
    (uintptr_t)(a), (uintptr_t)(b), (uintptr_t)(c), (uintptr_t)(d), (uintptr_t)(e), (uintptr_t)(f)
#define DO(name, ...) CHECK(TRY(name, __VA_ARGS__))

static inline int call_with(int (*call)(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t),
                            const uintptr_t *words) {
    return call(words[0], words[1], words[2], words[3], words[4], words[5]);
}

/* Each description lasts until the next of its kind. */
static inline KernelNode *kernel_of(Handle function, Addr to, Addr from, size_t len) {
    static Mix p;
    static void *params[] = {&p.to, &p.from, &p.len};
    static KernelNode node;
    p = (Mix){to, from, len};
    node = (KernelNode){.function = function, .geometry = {ONE_THREAD}, .params = params};
    return &node;
}

static inline KernelNode *mix_of(Buffer to, Buffer from) {
    return kernel_of(mix_kernel, to.at, from.at, to.len);
}

static inline Copy3D *copy_of(Addr to, Addr from, size_t len) {
    static Copy3D copy;
    copy = (Copy3D){{.type = MEMORY_UNIFIED, .device = from}, {.type = MEMORY_UNIFIED, .device = to}, len, 1, 1};
    return &copy;
}

static inline MemsetNode *memset_of(Addr to, uint8_t value, size_t len) {
    static MemsetNode node;
    node = (MemsetNode){to, 0, value * 0x01010101u, 4, len / 4, 1};
    return &node;
}

/* A kernel with the parameters of `mix`. */
static inline Handle define_like_mix(const char *name, void (*body)(const void *)) {
    return define_kernel(name, body, (size_t[]){0, 8, 16}, (size_t[]){8, 8, 8}, 3);
}

static inline Handle new_graph(void) {
    Handle graph;
    CHECK(cu.GraphCreate(&graph, 0));
    return graph;
}

/* The node follows the last that the graph has, as a captured one would. */
#define ADD(name, graph, ...) \
    ({ \
        Handle node_, after_[16]; \
        size_t count_ = COUNT(after_); \
        DO(GraphGetNodes, graph, after_, &count_); \
        DO(GraphAdd##name, &node_, graph, after_ + count_ - (count_ > 0), ADD_##name(count_ > 0, __VA_ARGS__)); \
        node_; \
    })
#define ADD_Node(count, node) NULL, count, node
#define ADD_MemcpyNode(count, node) count, node, context
#define ADD_MemsetNode(count, node) count, node, context
#define ADD_KernelNode(count, node) count, node
#define ADD_ChildGraphNode(count, node) count, node
#define ADD_BatchMemOpNode(count, node) count, node
#define ADD_MemAllocNode(count, node) count, node
#define ADD_MemFreeNode(count, node) count, node

static inline Handle instantiate(Handle graph) {
    Handle executable;
    CHECK(cu.GraphInstantiateWithFlags(&executable, graph, 0));
    return executable;
}

static inline void play(Handle executable) {
    CHECK(cu.GraphLaunch(executable, 0));
    CHECK(cu.StreamSynchronize(0));
}

static inline void mix_models(Buffer to, Buffer from) {
    mix_bytes(to.model, from.model, to.len);
}
