//! Reads the `frames` of a snapshot's events and blocks. Both stacks and frames are shared, and each
//! is read once.

use rustc_hash::FxHashMap;

use super::frames::{Author, choose};
use super::walk::{Dict, Walk};
use crate::trace::journal::Scribe;
use crate::trace::limits::MAX_TEXT_BYTES;
use crate::trace::pickle::{Id, Object};
use crate::trace::{Origin, Site};

/// The stacks that have been read so far. Each device numbers its sites by itself.
#[derive(Default)]
pub(super) struct Stacks {
    chosen: FxHashMap<Id, [Option<Id>; 2]>,
    authors: FxHashMap<Id, Author>,
    sites: FxHashMap<(usize, Id), u32>,
    /// The text in `sites`, which shared strings could make far longer than the file.
    text_bytes: usize,
}

impl Stacks {
    /// Who asked for `block`, on `device`, whose journal `scribe` writes.
    pub(super) fn origin(
        &mut self,
        block: Dict,
        device: usize,
        scribe: &mut Scribe,
    ) -> Result<Origin, String> {
        let stack = block.get("frames").filter(|&id| !matches!(block.walk.pickle.get(id), Object::Other));
        let Some(stack) = stack else { return Ok(Origin::default()) };
        let mut read = || -> Result<Origin, String> {
            let [site, through] = self.choose(block.walk, stack)?;
            let mut number = |frame| self.number(block.walk, frame, device, scribe);
            Ok(Origin { site: site.map(&mut number).transpose()?, through: through.map(number).transpose()? })
        };
        read().map_err(|cause| format!("`frames`: {cause}"))
    }

    fn choose(&mut self, walk: &Walk, stack: Id) -> Result<[Option<Id>; 2], String> {
        if let Some(&chosen) = self.chosen.get(&stack) {
            return Ok(chosen);
        }
        let (frames, mut authors) = (walk.list(stack)?, Vec::new());
        for &frame in frames {
            let author = match self.authors.get(&frame) {
                Some(&author) => author,
                None => {
                    let author = Author::of(&read_frame(walk, frame)?);
                    *self.authors.entry(frame).or_insert(author)
                }
            };
            authors.push(author);
            if author == Author::Program {
                break;
            }
        }
        let places = choose(&authors).map_or([None; 2], |(site, through)| [Some(site), through]);
        Ok(*self.chosen.entry(stack).or_insert(places.map(|place| place.map(|place| frames[place]))))
    }

    fn number(&mut self, walk: &Walk, frame: Id, device: usize, scribe: &mut Scribe) -> Result<u32, String> {
        if let Some(&number) = self.sites.get(&(device, frame)) {
            return Ok(number);
        }
        let (site, known) = (read_frame(walk, frame)?, scribe.journal.sites.len());
        let bytes = site.name.len() + site.file.len();
        let number = scribe.site(site);
        self.text_bytes += if number as usize == known { bytes } else { 0 };
        if self.text_bytes > MAX_TEXT_BYTES {
            return Err(format!("call sites pass the limit of {MAX_TEXT_BYTES} bytes; record fewer steps"));
        }
        Ok(*self.sites.entry((device, frame)).or_insert(number))
    }
}

fn read_frame(walk: &Walk, frame: Id) -> Result<Site, String> {
    let read = || -> Result<Site, String> {
        let frame = walk.dict(frame)?;
        let text = |key| frame.text(key).map(|text| String::from_utf8_lossy(text).into_owned());
        // Python gives some instructions no line, which comes out as -1, signed or not.
        let line = frame.count("line").ok().filter(|&line| line < u32::MAX.into()).unwrap_or(0);
        Ok(Site { name: text("name")?, file: text("filename")?, line })
    };
    read().map_err(|cause| format!("one of them: {cause}"))
}
