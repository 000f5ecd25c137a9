/* Device memory for the test programs: vramp's, or a vendor's with -DON_CUDA or -DON_HIP. With -DON_HOST it is
 * plain memory, which proves a program against the MPI alone. */
#ifndef MEMORY_H
#define MEMORY_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

void *device_alloc(size_t bytes);
/* Memory that both sides can use, where there is such a thing. Otherwise it is device memory. */
void *managed_alloc(size_t bytes);
void device_free(void *buffer);
void upload(void *to, const void *from, size_t bytes);
void download(void *to, const void *from, size_t bytes);
/* Pushes every buffer out of the budget, so that a call which vramp misses faults. */
void page_out(void);

#ifdef __cplusplus
}
#endif

#endif
