//! The program's own host memory, pinned where it is.

use vramp_device::Addr;

use crate::driver::{Driver, lock};
use crate::status::{Result, Status, require};

impl Driver {
    /// The start and length of the registered range that holds `at`.
    pub fn registration(&self, at: Addr) -> Option<(Addr, u64)> {
        let (&start, &len) = self.registered.range(..=at).next_back()?;
        (at - start < len).then_some((start, len))
    }

    fn register(&mut self, start: Addr, len: u64) -> Result {
        let end =
            start.checked_add(len).filter(|&end| start != 0 && end > start).ok_or(Status::InvalidValue)?;
        if self.registered.range(..end).next_back().is_some_and(|(other, len)| other + len > start) {
            return Err(Status::AlreadyRegistered);
        }
        require(self.space(start, len)? == crate::pointer::Space::Pageable)?;
        self.registered.insert(start, len);
        Ok(())
    }
}

entry_points! {
    #[since(6050)]
    fn cuMemHostRegister_v2(start: Addr, len: u64, flags: u32) {
        require(flags < 16)?;
        let mut driver = lock()?;
        driver.current()?;
        driver.unsafe_call()?;
        driver.register(start, len)
    }

    #[since(4000)]
    fn cuMemHostUnregister(start: Addr) {
        let mut driver = lock()?;
        driver.current()?;
        driver.unsafe_call()?;
        driver.registered.remove(&start).map(drop).ok_or(Status::NotRegistered)
    }
}
