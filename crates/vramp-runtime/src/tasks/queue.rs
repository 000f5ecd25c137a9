//! The program's side: it checks each call, places tasks, and keeps the queue bounded.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use vramp_device::Addr;
use vramp_plan::tasks::{Placer, Whereabouts};

use super::datum::Datum;
use super::dispatch::Dispatcher;
use super::job::{Accesses, HOST, Job, Message, Reply, SERVED, Site, Work, merged};
use super::scope::Draft;
use super::streams::Streams;
use super::{Access, DataId, GraphId, Home, Member, Name, Place, Task, TaskStats};
use crate::sync::{Builder, Condvar, JoinHandle, Mutex, MutexGuard, receive, sleep};
use crate::{Error, Result, without_signals};

/// The most jobs that the queue holds, and so the furthest that eviction looks ahead.
pub(super) const WINDOW: u64 = 4096;
/// How often a thread that finds the queue full looks again.
const FULL_INTERVAL: Duration = Duration::from_micros(300);
const MOST_MEMBERS: usize = 64;
const LARGEST_DATA: u64 = 1 << 48;

fn new_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

/// What the program's threads and the dispatcher share.
#[derive(Default)]
pub(super) struct Post {
    /// `None` once the dispatcher has gone.
    pub inbox: Mutex<Option<Vec<Message>>>,
    pub has_mail: AtomicBool,
    pub arrived: Condvar,
    /// The number below which all jobs have ended.
    pub ended: AtomicU64,
    pub stats: Mutex<TaskStats>,
}

impl Post {
    pub fn send(&self, message: Message) -> Result<()> {
        self.offer(message).map_or(Ok(()), |_| Err(Error::Broken))
    }

    /// Gives the message back if the dispatcher has gone.
    fn offer(&self, message: Message) -> Option<Message> {
        let mut inbox = self.inbox.lock();
        let Some(messages) = inbox.as_mut() else { return Some(message) };
        messages.push(message);
        if messages.len() == 1 {
            self.has_mail.store(true, Release);
            self.arrived.notify_one();
        }
        None
    }
}

struct Entry {
    name: Arc<str>,
    is_written: bool,
    /// Where its registered memory starts, if it has any.
    registered: Option<Addr>,
    whereabouts: Whereabouts,
}

/// What the tasks so far will leave behind.
pub(super) struct Ledger {
    data: FxHashMap<DataId, Entry>,
    pub drafts: FxHashMap<GraphId, Draft>,
    /// The end of each registered memory, by its start.
    registered: BTreeMap<Addr, (Addr, DataId)>,
    placer: Placer,
    jobs: u64,
}

impl Ledger {
    fn add(&mut self, id: DataId, entry: Entry, bytes: u64) -> Result<()> {
        if let Some((start, end)) = entry.registered.map(|start| (start, start.saturating_add(bytes))) {
            if let Some((_, (_, other))) =
                self.registered.range(..end).next_back().filter(|(_, (last, _))| *last > start)
            {
                return Err(Error::BadTask(format!(
                    "the memory of data {:?} overlaps that of data {:?}; register each byte once",
                    entry.name, self.data[other].name
                )));
            }
            self.registered.insert(start, (end, id));
        }
        self.data.insert(id, entry);
        Ok(())
    }

    /// Checks that the data exists, and that what `reader` reads has been written.
    pub fn check(&self, accesses: &Accesses, reader: Option<&dyn Fn() -> String>) -> Result<()> {
        for &(id, access) in accesses {
            let entry = self.data.get(&id).ok_or_else(|| no_such("data", id.0))?;
            if let Some(reader) = reader.filter(|_| access.reads() && !entry.is_written) {
                return Err(Error::NeverWritten { task: reader(), data: entry.name.to_string() });
            }
        }
        Ok(())
    }

    /// Notes a job whose accesses have been checked, and returns its site.
    pub fn place(&mut self, accesses: &Accesses, place: Place) -> Site {
        let data: SmallVec<[_; 4]> =
            accesses.iter().map(|(id, access)| (self.data[id].whereabouts, *access)).collect();
        let (site, end) = match place {
            Place::Host => (HOST, Placer::start_on_host(&data)),
            Place::Any => self.placer.place(&data, None),
            Place::Member(site) => self.placer.place(&data, Some(site)),
        };
        for (id, access) in accesses {
            let entry = self.data.get_mut(id).expect("it was checked");
            entry.is_written = true;
            entry.whereabouts.note(*access, Some(site).filter(|&site| site != HOST), end);
        }
        site
    }
}

pub(super) fn no_such(kind: &str, number: u64) -> Error {
    Error::BadTask(format!(
        "{kind} {number} is destroyed, or belongs to other tasks; use it only while it lives"
    ))
}

/// A bounded queue of tasks on some devices. Dropping it waits for them, and writes registered data back.
pub struct Tasks {
    number: u64,
    pub(super) members: Vec<Member>,
    ledger: Mutex<Ledger>,
    post: Arc<Post>,
    dispatcher: Option<JoinHandle<()>>,
}

impl Tasks {
    /// Starts a queue for 1 to 64 devices.
    pub fn new(members: Vec<Member>) -> Result<Tasks> {
        if !(1..=MOST_MEMBERS).contains(&members.len()) {
            return Err(Error::BadTask(format!(
                "tasks need 1 to {MOST_MEMBERS} devices, not {}",
                members.len()
            )));
        }
        let (number, post) =
            (new_number(), Arc::new(Post { inbox: Mutex::new(Some(Vec::new())), ..Post::default() }));
        let (streams, for_dispatcher) = (without_signals(|| Streams::new(members.clone()))?, post.clone());
        let thread = Builder::new().name("vramp-tasks".into());
        // Bodies run on it, and expect as much stack as on a program's main thread.
        let thread = thread.stack_size(8 << 20);
        let dispatcher =
            without_signals(|| thread.spawn(move || Dispatcher::serve(number, streams, for_dispatcher)));
        let dispatcher = dispatcher.map_err(|error| {
            vramp_device::Error::Unavailable(format!("cannot start a thread ({error}); raise ulimit -u"))
        })?;
        let (data, drafts, registered) = Default::default();
        let ledger =
            Mutex::new(Ledger { data, drafts, registered, placer: Placer::new(members.len()), jobs: 0 });
        Ok(Tasks { number, members, ledger, post, dispatcher: Some(dispatcher) })
    }

    fn is_inside(&self) -> bool {
        SERVED.get() == self.number
    }

    fn refuse_inside(&self) -> Result<()> {
        let text = "a task's body cannot submit to its own queue or wait for it; do that outside the task";
        if self.is_inside() { Err(Error::BadTask(text.into())) } else { Ok(()) }
    }

    pub(super) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock()
    }

    /// The ledger, once the queue has room. That takes as long as the oldest task does.
    pub(super) fn ledger_with_room(&self) -> Result<MutexGuard<'_, Ledger>> {
        self.refuse_inside()?;
        let mut ledger = self.ledger();
        while ledger.jobs - self.post.ended.load(Acquire) >= WINDOW {
            self.post.inbox.lock().as_ref().ok_or(Error::Broken)?;
            MutexGuard::unlocked(&mut ledger, || sleep(FULL_INTERVAL));
        }
        Ok(ledger)
    }

    /// The same for a job that ends something, which a destructor may ask for on any thread.
    pub(super) fn ledger_for_ending(&self) -> Result<MutexGuard<'_, Ledger>> {
        if self.is_inside() { Ok(self.ledger()) } else { self.ledger_with_room() }
    }

    /// Queues a job. Holding the ledger until then keeps the two in the same order.
    pub(super) fn enqueue(&self, mut ledger: MutexGuard<'_, Ledger>, job: Job) -> Result<()> {
        ledger.jobs += 1;
        let refused = self.post.offer(Message::Job(job));
        // Dropping a body may call back here.
        drop(ledger);
        refused.map_or(Ok(()), |_| Err(Error::Broken))
    }

    pub(super) fn check_member(&self, member: usize) -> Result<()> {
        let count = self.members.len();
        let text = || format!("there is no device {member} among these tasks' {count}; name one of theirs");
        if member < count { Ok(()) } else { Err(Error::BadTask(text())) }
    }

    fn ask<T>(send: impl FnOnce(Reply<T>) -> Result<()>) -> Result<T> {
        let (reply, answer) = mpsc::sync_channel(1);
        send(reply)?;
        receive(&answer).unwrap_or(Err(Error::Broken))
    }

    /// Makes data, which takes no memory before its first use. With no bytes it only orders tasks.
    ///
    /// # Safety
    /// Registered memory must stay valid, and be used only through tasks, until the data is destroyed. So must
    /// the memory that an allocator gives, until it is released.
    pub unsafe fn create(&self, name: &str, bytes: u64, home: Home) -> Result<DataId> {
        if bytes > LARGEST_DATA || (bytes > 0 && matches!(home, Home::Registered(0))) {
            return Err(Error::BadTask(format!(
                "data {name:?} cannot have {bytes} bytes there; check its size and address"
            )));
        }
        let (id, name) = (DataId(new_number()), Arc::<str>::from(name));
        let registered =
            if let (Home::Registered(start), 1..) = (&home, bytes) { Some(*start) } else { None };
        let (is_written, whereabouts) = (registered.is_some() || bytes == 0, Whereabouts::new(bytes));
        self.ledger().add(id, Entry { name: name.clone(), is_written, registered, whereabouts }, bytes)?;
        // SAFETY: as the caller promises.
        let datum = unsafe { Datum::new(name, bytes, home, self.members[0].runtime.device()) };
        self.post.send(Message::Create(id, Box::new(datum)))?;
        Ok(id)
    }

    /// Ends data after the tasks so far. Registered data is written back first, and this waits for that.
    pub fn destroy(&self, data: DataId) -> Result<()> {
        let mut ledger = self.ledger_for_ending()?;
        let is_registered =
            ledger.data.get(&data).ok_or_else(|| no_such("data", data.0))?.registered.is_some();
        if !is_registered {
            return self.end(ledger, data, Access::Write, Work::Destroy(None, None));
        }
        self.refuse_inside()?;
        ledger.placer.note_idle();
        Self::ask(|reply| self.end(ledger, data, Access::ReadWrite, Work::Destroy(Some(reply), None)))
    }

    pub(super) fn end(
        &self,
        mut ledger: MutexGuard<'_, Ledger>,
        data: DataId,
        access: Access,
        work: Work,
    ) -> Result<()> {
        if let Some(start) = ledger.data.remove(&data).and_then(|entry| entry.registered) {
            ledger.registered.remove(&start);
        }
        self.enqueue(ledger, Job::new("write-back".into(), HOST, smallvec![(data, access)], work))
    }

    /// Has data copied to host memory after the tasks so far.
    pub fn push(&self, data: DataId) -> Result<()> {
        self.push_for(data, None)
    }

    /// Does so, waits for it, and gives the address. That holds until a later task writes the data.
    pub fn fetch(&self, data: DataId) -> Result<Addr> {
        Self::ask(|reply| self.push_for(data, Some(reply)))
    }

    fn push_for(&self, data: DataId, reply: Option<Reply<Addr>>) -> Result<()> {
        let (ledger, accesses) = (self.ledger_with_room()?, smallvec![(data, Access::Read)]);
        ledger.check(&accesses, Some(&|| "a copy to the host".into()))?;
        self.enqueue(ledger, Job::new("copy to host".into(), HOST, accesses, Work::Push(reply)))
    }

    /// Queues a task, after those that conflict with it. It waits while the queue is full.
    pub fn submit(&self, task: Task) -> Result<()> {
        let Task { name, place, accesses: declared, body } = task;
        if let Place::Member(member) = place {
            self.check_member(member)?;
        }
        let accesses = merged(declared.clone(), Access::and);
        let mut ledger = self.ledger_with_room()?;
        ledger.check(&accesses, Some(&|| reader(&name)))?;
        let site = ledger.place(&accesses, place);
        self.enqueue(ledger, Job::new(name, site, accesses, Work::Task(Some(body), declared)))
    }

    /// Waits until the tasks so far have run. Gives the first failure since the last wait.
    pub fn wait(&self) -> Result<()> {
        self.refuse_inside()?;
        self.ledger().placer.note_idle();
        Self::ask(|reply| self.post.send(Message::Wait(reply)))
    }

    /// Does what dropping it does, and gives the first failure of a task or of a write-back.
    pub fn close(self) -> Result<()> {
        let waited = self.wait();
        let registered: Vec<_> = self.ledger().registered.values().map(|&(_, id)| id).collect();
        waited.and(registered.into_iter().try_for_each(|id| self.push(id)).and(self.wait()))
    }

    /// Its figures, which are complete after a wait.
    pub fn stats(&self) -> TaskStats {
        *self.post.stats.lock()
    }
}

pub(super) fn reader(name: &Name) -> String {
    format!("task {:?}", name.to_string())
}

impl Drop for Tasks {
    fn drop(&mut self) {
        let ledger = self.ledger.get_mut();
        let (data, drafts) = (std::mem::take(&mut ledger.data), std::mem::take(&mut ledger.drafts));
        for (id, entry) in data {
            let access = if entry.registered.is_some() { Access::ReadWrite } else { Access::Write };
            _ = self.end(self.ledger(), id, access, Work::Destroy(None, None));
        }
        _ = self.post.send(Message::Stop);
        if !self.is_inside() {
            _ = self.dispatcher.take().map(JoinHandle::join);
        }
        drop(drafts);
    }
}
