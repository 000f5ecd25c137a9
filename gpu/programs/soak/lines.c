/* Random numbers, and writing and checking the lines that buffers hold. */
#include "soak.h"

#include <inttypes.h>

#define SCRATCH_WORDS (budget / 16 / 8)

uint64_t draw(Random *random) {
    *random = *random * 6364136223846793005u + 1442695040888963407u;
    return (*random ^ *random >> 29) * 0xd1342543de82ef95u;
}

uint64_t below(Random *random, uint64_t bound) {
    return (draw(random) >> 16) % bound;
}

Line any_line(Random *random) {
    uint64_t base = draw(random);
    return (Line){base, draw(random) | 1};
}

Line after_step(Step step, Line to, Line from) {
    return (Line){to.base * step.keep + from.base + step.base, to.slope * step.keep + from.slope + step.slope};
}

void step_on_host(const void *step) {
    Step s = *(const Step *)step;
    for (uint64_t i = s.first; i < s.end; i++) STEP_AT(s, i);
}

void check_words(const char *what, const uint64_t *words, uint64_t first, uint64_t count, Line line) {
    for (uint64_t i = 0, due = line.base + line.slope * first; i < count; i++, due += line.slope)
        if (words[i] != due)
            fail("after %s, word %" PRIu64 " is %#" PRIx64 ", not %#" PRIx64, what, first + i, words[i], due);
    counts.checks++;
}

static uint64_t *scratch(uint64_t count) {
    uint64_t *words = malloc((count < SCRATCH_WORDS ? count : SCRATCH_WORDS) * 8);
    if (!words) fail("the host has no memory left");
    return words;
}

void upload_line(void *buffer, uint64_t words, Line line, vramp_stream stream) {
    uint64_t *host = scratch(words);
    for (uint64_t at = 0; at < words; at += SCRATCH_WORDS) {
        uint64_t count = words - at < SCRATCH_WORDS ? words - at : SCRATCH_WORDS;
        step_on_host(&(Step){.to = host, .end = count, .base = line.base + line.slope * at, .slope = line.slope});
        VRAMP(vramp_upload((uint64_t *)buffer + at, host, count * 8, stream));
    }
    free(host);
}

void check_buffer(const char *what, const void *buffer, uint64_t words, Line line, vramp_stream stream) {
    uint64_t *host = scratch(words);
    for (uint64_t at = 0; at < words; at += SCRATCH_WORDS) {
        uint64_t count = words - at < SCRATCH_WORDS ? words - at : SCRATCH_WORDS;
        VRAMP(vramp_download(host, (const uint64_t *)buffer + at, count * 8, stream));
        check_words(what, host, at, count, line);
    }
    free(host);
}
