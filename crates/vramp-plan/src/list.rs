//! Doubly linked lists of indices, for queues whose members leave from the middle in constant time.

const NONE: u32 = u32::MAX;

/// The ends of one list.
#[derive(Clone, Copy, Debug)]
pub(crate) struct List {
    first: u32,
    last: u32,
}

impl Default for List {
    fn default() -> Self {
        List { first: NONE, last: NONE }
    }
}

impl List {
    pub(crate) fn is_empty(self) -> bool {
        self.first == NONE
    }
}

/// The links of any number of lists. An index is in at most one of them.
#[derive(Debug, Default)]
pub(crate) struct Links(Vec<[u32; 2]>);

impl Links {
    /// Puts `index` after `previous`, or first if there is none.
    pub(crate) fn insert(&mut self, list: &mut List, previous: Option<u32>, index: u32) {
        if self.0.len() <= index as usize {
            self.0.resize(index as usize + 1, [NONE; 2]);
        }
        let next = previous.map_or(list.first, |previous| self.0[previous as usize][1]);
        self.join(list, previous.unwrap_or(NONE), index);
        self.join(list, index, next);
    }

    pub(crate) fn remove(&mut self, list: &mut List, index: u32) {
        let [previous, next] = self.0[index as usize];
        self.join(list, previous, next);
    }

    fn join(&mut self, list: &mut List, left: u32, right: u32) {
        match left {
            NONE => list.first = right,
            _ => self.0[left as usize][1] = right,
        }
        match right {
            NONE => list.last = left,
            _ => self.0[right as usize][0] = left,
        }
    }

    pub(crate) fn last(list: List) -> Option<u32> {
        Some(list.last).filter(|&index| index != NONE)
    }

    pub(crate) fn previous(&self, index: u32) -> Option<u32> {
        Some(self.0[index as usize][0]).filter(|&index| index != NONE)
    }

    pub(crate) fn next(&self, index: u32) -> Option<u32> {
        Some(self.0[index as usize][1]).filter(|&index| index != NONE)
    }

    pub(crate) fn iter(&self, list: List) -> impl Iterator<Item = u32> + '_ {
        std::iter::successors(Some(list.first).filter(|&index| index != NONE), |&index| self.next(index))
    }
}
