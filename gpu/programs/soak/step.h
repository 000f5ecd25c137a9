/* The soak's one computation, shared by the host and the kernel. */
#pragma once

#include <stdint.h>

/* For each i from `first` to below `end`: to[i] = to[i] * keep + from[i] + base + slope * i. */
typedef struct {
    uint64_t *to;
    const uint64_t *from; /* NULL counts as zeros */
    uint64_t first, end, keep, base, slope;
} Step;

#define STEP_AT(s, i) \
    ((s).to[i] = ((s).keep ? (s).to[i] * (s).keep : 0) + ((s).from ? (s).from[i] : 0) + (s).base + (s).slope * (i))
