//! Start-up, and questions about devices.

use crate::abi::Out;
use crate::driver::{self, lock};
use crate::status::{Result, Status, complain, require};

pub const DRIVER_VERSION: i32 = 13000;
pub const PITCH_ALIGNMENT: u64 = 512;

const NAME: &[u8] = b"vramp stand-in";

fn attribute(which: u32) -> Result<i32> {
    Ok(match which {
        14 => 512, // texture alignment
        16 => 4,   // multiprocessors
        41 => 1,   // unified addressing
        51 => 32,  // texture pitch alignment
        75 => 9,   // compute capability, major
        76 => 0,   // and minor
        95 => 1,   // cooperative launch
        102 => 1,  // virtual memory management
        103 => 1,  // handles as file descriptors
        115 => 1,  // memory pools
        134 => 0,  // nearest host NUMA node
        141 => 1,  // virtual memory management of host NUMA memory
        _ => return Err(complain(Status::InvalidValue, format_args!("device attribute {which} is unknown"))),
    })
}

entry_points! {
    #[since(2000)]
    fn cuInit(flags: u32) {
        require(flags == 0)?;
        driver::init()
    }

    #[since(2020)]
    fn cuDriverGetVersion(version: Out<i32>) {
        version.set(DRIVER_VERSION)
    }

    #[since(2000)]
    fn cuDeviceGetCount(count: Out<i32>) {
        count.set(lock()?.device_count as i32)
    }

    #[since(2000)]
    fn cuDeviceGet(device: Out<i32>, ordinal: i32) {
        device.set(lock()?.device(ordinal)? as i32)
    }

    #[since(2000)]
    fn cuDeviceGetName(name: Out<u8>, capacity: i32, device: i32) {
        lock()?.device(device)?;
        require(capacity > 0)?;
        let bytes = NAME.iter().take(capacity as usize - 1).chain(&[0]);
        bytes.enumerate().try_for_each(|(index, &byte)| name.set_at(index, byte))
    }

    #[since(3020)]
    fn cuDeviceTotalMem_v2(bytes: Out<u64>, device: i32) {
        bytes.set(lock()?.gpu(device)?.vram.total)
    }

    #[since(2000)]
    fn cuDeviceGetAttribute(value: Out<i32>, which: u32, device: i32) {
        lock()?.device(device)?;
        value.set(attribute(which)?)
    }

    #[since(3020)]
    fn cuMemGetInfo_v2(free: Out<u64>, total: Out<u64>) {
        let driver = lock()?;
        let vram = driver.gpus[driver.current()?].vram;
        free.set_if_wanted(vram.free());
        total.set_if_wanted(vram.total);
        Ok(())
    }
}
