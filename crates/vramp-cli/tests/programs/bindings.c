/* Calls that hand memory to other hardware refuse a paged buffer. With any other address they reach the
 * stand-in, which lacks them. */
#include "support.h"

#include <dlfcn.h>

typedef struct {
    Addr planes[3];
    unsigned shape[4], plane_count, format[4];
} VideoFrame;

void run(void) {
    /* vramp's own dlsym hides what the driver lacks. */
    __typeof__(dlsym) *find = dlsym(dlopen("libdl.so.2", RTLD_NOW), "dlsym");
    int (*bind)(uint64_t, size_t, Addr, size_t, uint64_t) = find(RTLD_DEFAULT, "cuMulticastBindAddr");
    int (*bind_v2)(uint64_t, int, size_t, Addr, size_t, uint64_t) = find(RTLD_DEFAULT, "cuMulticastBindAddr_v2");
    __typeof__(bind_v2) bind_endpoint = find(RTLD_DEFAULT, "cuLogicalEndpointBindAddr");
    int (*present)(Handle, VideoFrame, Handle) = find(RTLD_DEFAULT, "cuEGLStreamProducerPresentFrame");
    Addr paged = new_buffer(MIB).at, other = (Addr)pinned(MIB);
    for (int is_paged = 0; is_paged < 2; is_paged++) {
        Addr at = is_paged ? paged : other;
        int not_supported = 801, not_found = 500, wanted = is_paged ? not_supported : not_found;
        EXPECT_STATUS(bind(1, 0, at, MIB, 0), wanted);
        EXPECT_STATUS(bind_v2(1, 0, 0, at, MIB, 0), wanted);
        EXPECT_STATUS(bind_endpoint(1, 0, 0, at, MIB, 0), wanted);
        EXPECT_STATUS(present(NULL, (VideoFrame){.planes = {other, at, paged}, .plane_count = 2}, NULL), wanted);
    }
}
