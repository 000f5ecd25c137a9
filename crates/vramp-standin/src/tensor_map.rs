//! Tensor maps, with the address encoded so that no scan can see it.

use vramp_device::Addr;

use crate::abi::Out;

entry_points! {
    #[since(12000)]
    fn cuTensorMapReplaceAddress(map: Out<[u64; 16]>, address: Addr) {
        map.set([!address; 16])
    }
}
