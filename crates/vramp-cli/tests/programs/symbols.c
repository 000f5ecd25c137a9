/* dlsym must still answer for its real caller about names that are not the driver's. */
#include "support.h"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

extern int interposed_calls;

void run(void) {
    Buffer buffer = new_buffer(3 * MIB);
    evict();

    EXPECT(dlsym(RTLD_DEFAULT, "puts") == (void *)puts);
    EXPECT(dlsym(RTLD_NEXT, "getppid") == (void *)getppid);
    EXPECT(getppid() == syscall(SYS_getppid) && interposed_calls > 0);

    dlerror();
    EXPECT(!dlsym(RTLD_DEFAULT, "no_such_symbol") && dlerror());
    EXPECT(driver_symbol("cuMemAlloc_v2") && !dlerror());
    EXPECT(!dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuNoSuchCall") && dlerror());

    void *plugin = dlopen("libplugin.so", RTLD_NOW | RTLD_LOCAL);
    EXPECT(plugin);
    int (*find_own_secret)(void) = dlsym(plugin, "find_own_secret");
    EXPECT(find_own_secret && find_own_secret() == 42);
    EXPECT(!dlsym(RTLD_DEFAULT, "plugin_secret"));
    EXPECT(!dlsym(plugin, "cuMemAlloc_v2"));

    /* The program links the driver, so both pseudo-handles find it, and both must lead to vramp. */
    void *scopes[] = {RTLD_DEFAULT, RTLD_NEXT};
    for (size_t i = 0; i < COUNT(scopes); i++) {
        cu.MemcpyDtoH = dlsym(scopes[i], "cuMemcpyDtoH_v2");
        EXPECT(cu.MemcpyDtoH);
        VERIFY(buffer);
        evict();
    }
}
