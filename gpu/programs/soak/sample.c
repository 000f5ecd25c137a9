/* Measures what this process holds, as the kernel, malloc and vramp each see it. */
#include "soak.h"

#include <dirent.h>
#include <inttypes.h>
#include <malloc.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void put(FILE *out, const char *name, uint64_t value) {
    fprintf(out, "\"%s\": %" PRIu64 ", ", name, value);
}

static FILE *open_proc(const char *path) {
    FILE *file = fopen(path, "r");
    if (!file) fail("cannot read %s: %m", path);
    return file;
}

static void put_status(FILE *out) {
    FILE *status = open_proc("/proc/self/status");
    char line[256];
    for (uint64_t value; fgets(line, sizeof line, status);) {
        if (sscanf(line, "VmRSS: %" SCNu64, &value) == 1) put(out, "resident_bytes", value << 10);
        if (sscanf(line, "Threads: %" SCNu64, &value) == 1) put(out, "threads", value);
    }
    fclose(status);
}

static void put_mappings(FILE *out) {
    FILE *maps = open_proc("/proc/self/maps");
    uint64_t lines = 0;
    for (int c; (c = getc_unlocked(maps)) != EOF;) lines += c == '\n';
    fclose(maps);
    put(out, "mappings", lines);
}

/* The spill file has no name, so only its descriptor leads to it. */
static void put_descriptors(FILE *out, const char *spill_folder) {
    DIR *folder = opendir("/proc/self/fd");
    uint64_t descriptors = 0, spill = 0;
    if (!folder) fail("cannot list the descriptors: %m");
    for (struct dirent *entry; (entry = readdir(folder));) {
        char target[4096] = {0};
        struct stat file;
        if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) < 0) continue;
        descriptors++;
        if (strstr(target, spill_folder) == target && !fstat(atoi(entry->d_name), &file))
            spill = file.st_blocks * 512;
    }
    closedir(folder);
    put(out, "descriptors", descriptors);
    put(out, "spill_file_bytes", spill);
}

void sample(FILE *out, double seconds, uint64_t round, const char *spill_folder) {
    const char *stats;
    /* Memory that malloc merely keeps for later would hide a slow leak in the resident size. */
    malloc_trim(0);
    struct mallinfo2 heap = mallinfo2();
    fprintf(out, "{\"seconds\": %.2f, ", seconds);
    put(out, "round", round);
    put(out, "heap_bytes", heap.uordblks + heap.hblkhd);
    put_status(out);
    put_mappings(out);
    put_descriptors(out, spill_folder);
#define PUT(name) put(out, #name, counts.name);
    COUNTS(PUT)
    VRAMP(vramp_get_stats_json(0, &stats));
    for (stats++; *stats; stats++)
        if (*stats != '\n') fputc(*stats, out);
    if (fputc('\n', out) == EOF || fflush(out)) fail("cannot write a sample: %m");
}
