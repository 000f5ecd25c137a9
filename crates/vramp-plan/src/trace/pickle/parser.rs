//! Carries out a pickle's opcodes, within the limits.

use std::io::{self, BufRead, BufReader, Read};

use super::{Id, Object, Pickle, TEXT_BYTES, op};
use crate::trace::ReadError;
use crate::trace::limits::{MAX_NAME_BYTES, MAX_NESTING, MAX_OBJECTS, MAX_PENDING_VALUES, MAX_TEXT_BYTES};

impl Pickle {
    /// Parses all of `input`, which must hold exactly one pickle. `keeps_text` keeps long strings too.
    pub(in crate::trace) fn parse(input: impl Read, keeps_text: bool) -> Result<Pickle, ReadError> {
        let mut parser = Parser {
            input: BufReader::with_capacity(1 << 16, input),
            offset: 0,
            opcode_offset: 0,
            objects: Vec::new(),
            items: 0,
            text_bytes: keeps_text.then_some(0),
            stack: Vec::new(),
            marks: Vec::new(),
            memo: Vec::new(),
        };
        let root = parser.run()?;
        Ok(Pickle { objects: parser.objects, root, items: parser.items })
    }
}

struct Parser<R> {
    input: BufReader<R>,
    offset: u64,
    opcode_offset: u64,
    objects: Vec<Object>,
    items: u64,
    /// The length of all long strings, if they are kept.
    text_bytes: Option<usize>,
    stack: Vec<Id>,
    /// The stack's height at each open MARK.
    marks: Vec<usize>,
    memo: Vec<Id>,
}

impl<R: Read> Parser<R> {
    fn run(&mut self) -> Result<Id, ReadError> {
        loop {
            self.opcode_offset = self.offset;
            match self.number::<1>()? as u8 {
                op::STOP => return self.stop(),
                opcode => self.step(opcode)?,
            }
        }
    }

    fn step(&mut self, opcode: u8) -> Result<(), ReadError> {
        match opcode {
            op::PROTO => match self.number::<1>()? {
                2..=5 => Ok(()),
                other => Err(self.error(format!("protocol {other} is not read; save with protocol 2 to 5"))),
            },
            op::FRAME => self.number::<8>().map(drop),
            op::MARK => self.mark(),

            op::NONE | op::NEWTRUE | op::NEWFALSE => self.create(Object::Other),
            op::BINFLOAT => self.opaque(8),
            op::BININT1 => self.number::<1>().and_then(|value| self.integer(value.into())),
            op::BININT2 => self.number::<2>().and_then(|value| self.integer(value.into())),
            op::BININT => self.number::<4>().and_then(|value| self.integer((value as i32).into())),
            op::LONG1 => self.number::<1>().and_then(|length| self.long(length)),
            op::LONG4 => self.number::<4>().and_then(|length| self.long(length)),
            op::SHORT_BINUNICODE | op::SHORT_BINSTRING => self.number::<1>().and_then(|n| self.text(n)),
            op::BINUNICODE | op::BINSTRING => self.number::<4>().and_then(|length| self.text(length)),
            op::BINUNICODE8 => self.number::<8>().and_then(|length| self.text(length)),
            op::SHORT_BINBYTES => self.number::<1>().and_then(|length| self.opaque(length)),
            op::BINBYTES => self.number::<4>().and_then(|length| self.opaque(length)),
            op::BINBYTES8 | op::BYTEARRAY8 => self.number::<8>().and_then(|length| self.opaque(length)),

            op::EMPTY_DICT => self.create(Object::Dict { items: Vec::new(), depth: 1 }),
            op::EMPTY_LIST | op::EMPTY_TUPLE | op::EMPTY_SET => self.tuple(self.stack.len()),
            op::TUPLE1..=op::TUPLE3 => {
                self.last(usize::from(opcode - op::TUPLE1) + 1).and_then(|start| self.tuple(start))
            }
            op::TUPLE | op::FROZENSET => self.marked().and_then(|start| self.tuple(start)),
            op::APPEND => self.last(1).and_then(|start| self.extend(start, false)),
            op::APPENDS | op::ADDITEMS => self.marked().and_then(|start| self.extend(start, false)),
            op::SETITEM => self.last(2).and_then(|start| self.extend(start, true)),
            op::SETITEMS => self.marked().and_then(|start| self.extend(start, true)),

            op::MEMOIZE => self.remember(self.memo.len() as u64),
            op::BINPUT => self.number::<1>().and_then(|slot| self.remember(slot)),
            op::LONG_BINPUT => self.number::<4>().and_then(|slot| self.remember(slot)),
            op::BINGET => self.number::<1>().and_then(|slot| self.recall(slot)),
            op::LONG_BINGET => self.number::<4>().and_then(|slot| self.recall(slot)),

            _ => Err(self.error(op::refusal(opcode))),
        }
    }

    /// Checks that the input ends here, which also makes gzip verify its checksum.
    fn stop(&mut self) -> Result<Id, ReadError> {
        if self.input.read(&mut [0])? > 0 {
            return Err(self.error("more data follows the pickle's end; keep one snapshot in a file"));
        }
        match (&self.stack[..], &self.marks[..]) {
            (&[root], []) => Ok(root),
            _ => Err(self.damaged("it does not end with exactly one finished object")),
        }
    }

    fn error(&self, cause: impl Into<String>) -> ReadError {
        ReadError::Pickle { offset: self.opcode_offset, cause: cause.into() }
    }

    fn damaged(&self, sign: &str) -> ReadError {
        self.error(format!("the file is damaged: {sign}"))
    }

    fn too_deep(&self) -> ReadError {
        self.error(format!("objects nest deeper than the limit of {MAX_NESTING}; this is not a snapshot"))
    }

    fn too_many(&self) -> ReadError {
        self.error(format!("there are more objects than the limit of {MAX_OBJECTS}; record fewer steps"))
    }

    fn cut_short(&self) -> ReadError {
        self.error("the file is cut short; copy or record it again")
    }

    fn fill(&mut self, buffer: &mut [u8]) -> Result<(), ReadError> {
        self.offset += buffer.len() as u64;
        self.input.read_exact(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => self.cut_short(),
            _ => error.into(),
        })
    }

    fn skip(&mut self, mut count: u64) -> Result<(), ReadError> {
        while count > 0 {
            let step = count.min(self.input.fill_buf()?.len() as u64);
            if step == 0 {
                return Err(self.cut_short());
            }
            self.input.consume(step as usize);
            self.offset += step;
            count -= step;
        }
        Ok(())
    }

    /// Reads an unsigned, little-endian number of `N` bytes.
    fn number<const N: usize>(&mut self) -> Result<u64, ReadError> {
        let mut bytes = [0; 8];
        self.fill(&mut bytes[..N])?;
        Ok(u64::from_le_bytes(bytes))
    }

    fn long(&mut self, length: u64) -> Result<(), ReadError> {
        let mut bytes = [0; 16];
        let Some(digits) = bytes.get_mut(..length as usize) else { return self.opaque(length) };
        self.fill(digits)?;
        if digits.last().is_some_and(|&top| top >= 0x80) {
            bytes[length as usize..].fill(0xff);
        }
        self.integer(i128::from_le_bytes(bytes))
    }

    fn integer(&mut self, value: i128) -> Result<(), ReadError> {
        let fits = (i64::MIN.into()..=u64::MAX.into()).contains(&value);
        self.create(if fits {
            Object::Integer { bits: value as u64, negative: value < 0 }
        } else {
            Object::Other
        })
    }

    fn text(&mut self, length: u64) -> Result<(), ReadError> {
        if let Some(total) = self.text_bytes.as_mut().filter(|_| length > TEXT_BYTES as u64) {
            let mut bytes = vec![0; length.min(MAX_NAME_BYTES as u64) as usize];
            *total += bytes.len();
            if *total > MAX_TEXT_BYTES {
                let cause = format!("strings pass the limit of {MAX_TEXT_BYTES} bytes; record fewer steps");
                return Err(self.error(cause));
            }
            self.fill(&mut bytes)?;
            self.skip(length - bytes.len() as u64)?;
            return self.create(Object::LongText(bytes.into()));
        }
        let kept = length.min(TEXT_BYTES as u64);
        let mut bytes = [0; TEXT_BYTES];
        self.fill(&mut bytes[..kept as usize])?;
        self.skip(length - kept)?;
        self.create(Object::Text { length: kept as u8, bytes })
    }

    fn opaque(&mut self, length: u64) -> Result<(), ReadError> {
        self.skip(length)?;
        self.create(Object::Other)
    }

    fn create(&mut self, object: Object) -> Result<(), ReadError> {
        if self.objects.len() == MAX_OBJECTS {
            return Err(self.too_many());
        }
        let id = Id(self.objects.len() as u32);
        self.objects.push(object);
        self.push(id)
    }

    fn push(&mut self, id: Id) -> Result<(), ReadError> {
        if self.stack.len() == MAX_PENDING_VALUES {
            return Err(self.error(format!(
                "more values than the limit of {MAX_PENDING_VALUES} await a container; this is not a snapshot"
            )));
        }
        self.stack.push(id);
        Ok(())
    }

    fn mark(&mut self) -> Result<(), ReadError> {
        if self.marks.len() == usize::from(MAX_NESTING) {
            return Err(self.too_deep());
        }
        self.marks.push(self.stack.len());
        Ok(())
    }

    /// Closes the newest MARK, and gives where its values start on the stack.
    fn marked(&mut self) -> Result<usize, ReadError> {
        self.marks.pop().ok_or_else(|| self.damaged("a group is closed that was never opened"))
    }

    /// Where the newest `count` values start on the stack. They may not reach below a MARK.
    fn last(&self, count: usize) -> Result<usize, ReadError> {
        let floor = self.marks.last().copied().unwrap_or(0);
        let start = self.stack.len().checked_sub(count).filter(|&start| start >= floor);
        start.ok_or_else(|| self.damaged("an opcode lacks its operands"))
    }

    /// The depth of a container that holds the stack's values from `start` on.
    fn depth_around(&self, start: usize) -> Result<u8, ReadError> {
        let depths = self.stack[start..].iter().map(|id| match self.objects[id.0 as usize] {
            Object::List { depth, .. } | Object::Dict { depth, .. } => depth,
            _ => 0,
        });
        let depth = depths.max().unwrap_or(0) + 1;
        if depth > MAX_NESTING { Err(self.too_deep()) } else { Ok(depth) }
    }

    /// Replaces the stack's values from `start` on with a sequence of them.
    fn tuple(&mut self, start: usize) -> Result<(), ReadError> {
        let depth = self.depth_around(start)?;
        let items: Vec<Id> = self.stack.drain(start..).collect();
        self.items += items.len() as u64;
        self.create(Object::List { items, depth })
    }

    /// Moves the stack's values from `start` on into the container just below them.
    fn extend(&mut self, start: usize, pairs: bool) -> Result<(), ReadError> {
        let count = self.stack.len() - start;
        let around = self.depth_around(start)?;
        let target = self.stack[self.last(count + 1)?];
        let (items, depth) = match &mut self.objects[target.0 as usize] {
            Object::List { items, depth } if !pairs => (items, depth),
            Object::Dict { items, depth } if pairs && count.is_multiple_of(2) => (items, depth),
            _ => return Err(self.damaged("values are added to an object that cannot hold them")),
        };
        items.extend(self.stack.drain(start..));
        *depth = around.max(*depth);
        self.items += count as u64;
        Ok(())
    }

    /// Python numbers its memo slots in order: from 0, or in version 2 from 1.
    fn remember(&mut self, slot: u64) -> Result<(), ReadError> {
        let (id, slot) = (self.stack[self.last(1)?], slot as usize);
        if slot >= MAX_OBJECTS {
            return Err(self.too_many());
        }
        if slot > self.memo.len().max(1) {
            return Err(self.damaged("a shared object is numbered out of order"));
        }
        self.memo.resize(self.memo.len().max(slot + 1), id);
        self.memo[slot] = id;
        Ok(())
    }

    fn recall(&mut self, slot: u64) -> Result<(), ReadError> {
        match self.memo.get(slot as usize) {
            Some(&id) => self.push(id),
            None => Err(self.damaged("a shared object is used before it is defined")),
        }
    }
}
