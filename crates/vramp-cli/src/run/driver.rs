//! Checks that there is a driver, without starting it.

use anyhow::{Result, ensure};

pub fn find_driver() -> Result<()> {
    // SAFETY: the name is a C string, and the driver does nothing on loading that concerns us.
    let driver = unsafe { libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY) };
    ensure!(
        !driver.is_null(),
        "cannot load libcuda.so.1; install the NVIDIA driver, or add its folder to LD_LIBRARY_PATH"
    );
    Ok(())
}
