/* A preload from a version whose interface had nothing but its last error. */
#include <stdio.h>

static char last[256];

static void remember(const char *text) {
    snprintf(last, sizeof last, "%s", text);
}

void (*vramp_preload_attach(void))(const char *) {
    return remember;
}

const char *vramp_last_error(void) {
    return last;
}
