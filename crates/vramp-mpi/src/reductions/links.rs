//! How bytes travel to and from each peer: through shared device memory where both can, and else as messages.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use vramp_device::{Addr, Key};

use super::messages::Channel;
use super::slots;
use super::worker::Worker;
use crate::Result;

/// The sender's shared slots, as one end of a link addresses them.
#[derive(Clone, Copy, Debug)]
pub struct Shared {
    pub start: Addr,
    pub slot_bytes: u64,
}

/// The links that are shared.
#[derive(Default)]
pub struct Links {
    pub to: FxHashMap<usize, Shared>,
    pub from: FxHashMap<usize, Shared>,
}

/// The same for all processes under one running kernel, and 0 if sharing is turned off.
fn machine() -> u64 {
    static MACHINE: LazyLock<u64> = LazyLock::new(|| {
        let is_on = vramp_capi::setup::settings().is_ok_and(|(settings, _)| settings.mpi_ipc != Some(false));
        let boot = std::fs::read("/proc/sys/kernel/random/boot_id").ok().filter(|_| is_on);
        let mut hasher = DefaultHasher::new();
        boot.map_or(0, |boot| {
            boot.hash(&mut hasher);
            hasher.finish() | 1
        })
    });
    *MACHINE
}

impl Links {
    /// Agrees on them with `peers`, which all do the same.
    pub fn agree(channel: &Channel, peers: &[usize], worker: &mut Worker) -> Result<Links> {
        let own = worker.device().map_or(0, |_| machine());
        let machines = channel.trade(peers, &vec![[own]; peers.len()])?;
        let near = peers.iter().zip(machines).filter(|&(_, [theirs])| theirs == own && own != 0);
        let near: Vec<_> = near.map(|(&peer, _)| peer).collect();
        let Some(device) = worker.device().filter(|_| !near.is_empty()) else { return Ok(Links::default()) };

        let (slots, mut offer) = (worker.shared_slots(), [0; 9]);
        if let Some(slots) = slots {
            offer[0] = slots.slot_bytes;
            offer[1..].copy_from_slice(&slots.key.0);
        }
        let mut links = Links::default();
        for (&peer, [slot_bytes, key @ ..]) in
            near.iter().zip(channel.trade(&near, &vec![offer; near.len()])?)
        {
            let opened = (slot_bytes > 0).then(|| slots::open(device, Key(key), slot_bytes)).flatten();
            links.from.extend(opened.map(|start| (peer, Shared { start, slot_bytes })));
        }
        let answers: Vec<_> = near.iter().map(|peer| [links.from.contains_key(peer).into()]).collect();
        for (&peer, [has_opened]) in near.iter().zip(channel.trade(&near, &answers)?) {
            let own = slots.filter(|_| has_opened == 1);
            links
                .to
                .extend(own.map(|slots| (peer, Shared { start: slots.start, slot_bytes: slots.slot_bytes })));
        }
        Ok(links)
    }
}
