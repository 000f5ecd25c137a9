//! Which data gives up its place on a device.

/// Data that was used within as many tasks as this share of all that is resident is spared.
const RESIDENTS_PER_LEAD: u64 = 3;

/// Data that could leave.
#[derive(Clone, Copy, Debug)]
pub struct Resident<Id> {
    /// The caller's name for it.
    pub id: Id,
    /// How many tasks ago it was last used.
    pub idle_for: u64,
    /// The number of the next task that uses it here, if one is queued.
    pub next_use: Option<u64>,
}

/// The one that is needed last. Its place is free only once its last task has run, so one that was just
/// used would keep the copy that takes the place from overlapping earlier tasks, and comes after all others.
pub fn victim<Id>(candidates: impl Iterator<Item = Resident<Id>>, residents: usize) -> Option<Id> {
    let lead = residents as u64 / RESIDENTS_PER_LEAD;
    let merit = |it: &Resident<Id>| (it.idle_for >= lead, it.next_use.unwrap_or(u64::MAX), it.idle_for);
    candidates.max_by_key(merit).map(|best| best.id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_furthest_use_loses_unless_it_has_only_just_been_used() {
        let of = |residents: &[(u64, Option<u64>)]| {
            let candidates = residents.iter().enumerate();
            victim(candidates.map(|(id, &(idle_for, next_use))| Resident { id, idle_for, next_use }), 12)
        };
        assert_eq!(of(&[(90, Some(5)), (4, Some(70)), (1, None)]), Some(1));
        assert_eq!(of(&[(9, None), (30, None), (50, Some(7))]), Some(1));
        assert_eq!(of(&[(1, Some(9)), (2, Some(3))]), Some(0));
    }
}
