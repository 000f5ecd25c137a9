/* A case runs twice, on host memory and then on device memory, and must leave the same bytes in each buffer.
 * So the MPI's own result is the reference. With -DLARGE, calls take their large-count forms. */
#ifndef CASES_H
#define CASES_H

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "memory.h"

#ifdef LARGE
#define C(name) MPI_##name##_c
typedef MPI_Count Count;
typedef MPI_Aint Offset;
#else
#define C(name) MPI_##name
typedef int Count;
typedef int Offset;
#endif

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
enum { MOST_RANKS = 8, MIB = 1 << 20 };

/* Which of a case's buffers are in device memory on its second run. */
typedef enum { ALL, EVEN_RANKS, EVERY_OTHER, SOME_MANAGED, PLACEMENTS } Placement;

extern Placement placement;
extern bool is_paging, on_device;
extern MPI_Comm comm;
extern int rank, size, next, previous, cases;

#define CASE(...) for (begin_case(__VA_ARGS__); is_running(); end_run())
/* Makes a call with every buffer paged out. */
#define RUN(call) (before_call(), EXPECT((call) == MPI_SUCCESS))
#define EXPECT(condition) ((condition) ? (void)0 : fail("%s:%d: %s", __FILE__, __LINE__, #condition))

void use(MPI_Comm other);
void begin_case(const char *format, ...);
bool is_running(void);
void end_run(void);
void before_call(void);
void fail(const char *format, ...);

typedef bool Equal(const void *a, const void *b, size_t bytes);

/* Seeded by the case, the rank and the number of the buffer. */
uint64_t draw(void);
/* A buffer that lasts for the run. It starts as these bytes, or as small ints. */
void *buffer_of(const void *contents, size_t bytes);
int *ints(size_t count);
/* Gives a buffer from ints() new values. */
void refill(int *buffer);
/* Only the first bytes of this buffer are defined. */
void compare_only(void *buffer, size_t bytes);
/* Another way to compare a buffer whose bytes differ. */
void compare_by(void *buffer, Equal *equal);
/* Both runs must note the same figures, or contents, in the same order. */
void note(long figure);
void note_contents(const void *buffer, size_t bytes);
void note_status(const MPI_Status *status, MPI_Datatype type);
uint64_t digest_of(const void *buffer, size_t bytes);

void small_table(void), large_table(void), large_sample(void), reductions(void), large_reductions(void);
void same_bits(void), point_to_point(void), datatypes(void), collectives(void), refusals(void);

#endif
