//! What a program that declares its work can tell the pager, which would otherwise have to guess it.

use super::{BufferInfo, PageId, Pager};
use crate::predict::{Expected, Forecast};

impl Pager {
    /// Acts on a known future in place of the predictor's, until it is told of an empty one. `expected` is the
    /// next use of live bytes or their end, soonest first, and `growth` the bytes that will be live at each launch
    /// beyond those that are now.
    pub fn foretell(&mut self, expected: Vec<Expected>, growth: Vec<i64>) {
        self.vacate_latest();
        self.learning.is_told = !growth.is_empty();
        self.review(
            &Forecast { expected, growth, ..Forecast::default() },
            self.counters.launches,
            self.live_pages,
        );
    }

    /// Whether using a buffer would fetch any of it.
    pub fn is_away(&self, buffer: BufferInfo) -> bool {
        let mut pages = self.pages_of(buffer.start..buffer.start + buffer.bytes);
        pages.any(|id| !self.pages[PageId(id)].is_in_vram() && self.pages[PageId(id)].is_live())
    }

    /// Gives up the copies of a buffer in VRAM that is about to change.
    pub fn expect_change(&mut self, buffer: BufferInfo) {
        self.pages_of(buffer.start..buffer.start + buffer.bytes).for_each(|id| self.drop_copies(PageId(id)));
    }
}
