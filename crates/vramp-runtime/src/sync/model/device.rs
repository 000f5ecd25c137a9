//! A device for checks: the CPU back end's memory, and streams whose work runs as late as it may.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use shuttle::rand::RngCore;
use vramp_device::cpu::CpuDevice;
use vramp_device::graphs::{Executable, Graphs, Template, Topology};
use vramp_device::{Addr, Device, Event, Frame, Info, Kernel, Ordering, Result, Stream, StreamInfo, Tier};

pub type Work = Arc<dyn Fn() + Send + Sync>;
/// A stream, and how many jobs it had been given.
type Point = (usize, usize);

enum Job {
    Run(Work),
    Await(Point),
}

#[derive(Default)]
struct State {
    handles: usize,
    /// How many jobs each stream has run, and those that it has not.
    streams: HashMap<usize, (usize, VecDeque<Job>)>,
    events: HashMap<usize, Option<Point>>,
    /// The nodes and the work of each template and executable.
    graphs: HashMap<usize, (u64, Work)>,
}

impl State {
    fn handle(&mut self) -> usize {
        self.handles += 1;
        self.handles
    }

    fn push(&mut self, stream: Stream, job: Job) -> Result<()> {
        self.streams.entry(stream.handle).or_default().1.push_back(job);
        Ok(())
    }

    fn end_of(&mut self, stream: Stream) -> Point {
        let (done, jobs) = self.streams.entry(stream.handle).or_default();
        (stream.handle, *done + jobs.len())
    }

    fn run_to(&mut self, (stream, count): Point) {
        while let Some((done, jobs)) = self.streams.get_mut(&stream).filter(|(done, _)| *done < count) {
            *done += 1;
            match jobs.pop_front().unwrap() {
                Job::Run(work) => work(),
                Job::Await(point) => self.run_to(point),
            }
        }
    }

    fn add_graph(&mut self, graph: (u64, Work)) -> usize {
        let handle = self.handle();
        self.graphs.insert(handle, graph);
        handle
    }
}

pub struct Lazy {
    cpu: CpuDevice,
    state: Mutex<State>,
}

impl Lazy {
    pub fn new(total_memory: u64, granularity: u64) -> Lazy {
        Lazy { cpu: CpuDevice::new(total_memory, granularity).unwrap(), state: Mutex::default() }
    }

    /// Each call lets another thread in first.
    fn call(&self) -> MutexGuard<'_, State> {
        shuttle::thread::yield_now();
        self.state.lock()
    }

    pub fn enqueue(&self, stream: Stream, work: impl Fn() + Send + Sync + 'static) -> Result<()> {
        self.call().push(stream, Job::Run(Arc::new(work)))
    }

    pub fn template(&self, nodes: u64, work: Work) -> Template {
        Template(self.call().add_graph((nodes, work)))
    }
}

macro_rules! of_memory {
    ($(unsafe fn $call:ident($($arg:ident: $type:ty),*);)*) => {$(
        unsafe fn $call(&self, $($arg: $type),*) -> Result<()> {
            drop(self.call());
            // SAFETY: the caller's promises are passed on unchanged.
            unsafe { self.cpu.$call($($arg),*) }
        }
    )*};
}

impl Device for Lazy {
    of_memory! {
        unsafe fn unreserve(start: Addr, len: u64);
        unsafe fn destroy_frame(frame: Frame);
        unsafe fn map(start: Addr, frames: &[Frame], frame_len: u64);
        unsafe fn unmap(start: Addr, len: u64);
        unsafe fn destroy_mailbox(start: Addr, len: u64);
    }

    fn info(&self) -> &Info {
        self.cpu.info()
    }

    fn free_memory(&self) -> Result<u64> {
        self.cpu.free_memory()
    }

    fn graphs(&self) -> Option<&dyn Graphs> {
        Some(self)
    }

    fn reserve(&self, len: u64, align: u64) -> Result<Addr> {
        self.cpu.reserve(len, align)
    }

    fn create_frame(&self, tier: Tier, len: u64) -> Result<Frame> {
        drop(self.call());
        self.cpu.create_frame(tier, len)
    }

    fn create_mailbox(&self, len: u64) -> Result<Addr> {
        self.cpu.create_mailbox(len)
    }

    fn create_stream(&self) -> Result<Stream> {
        Ok(Stream { handle: self.call().handle(), context: 0 })
    }

    unsafe fn destroy_stream(&self, stream: Stream) -> Result<()> {
        // SAFETY: the stream is valid.
        unsafe { self.synchronize(stream) }
    }

    unsafe fn describe_stream(&self, _: Stream) -> Result<StreamInfo> {
        Ok(StreamInfo { context: 0, ordering: Ordering::Independent })
    }

    unsafe fn synchronize(&self, stream: Stream) -> Result<()> {
        let mut state = self.call();
        let end = state.end_of(stream);
        state.run_to(end);
        Ok(())
    }

    unsafe fn create_event(&self, _: Stream) -> Result<Event> {
        let mut state = self.call();
        let handle = state.handle();
        state.events.insert(handle, None);
        Ok(Event(handle))
    }

    unsafe fn create_timer(&self, _: Stream) -> Result<Event> {
        unreachable!("checks record no timeline")
    }

    unsafe fn elapsed(&self, _: Event, _: Event) -> Result<i64> {
        unreachable!("checks record no timeline")
    }

    unsafe fn destroy_event(&self, event: Event) -> Result<()> {
        self.call().events.remove(&event.0).expect("the event exists");
        Ok(())
    }

    unsafe fn record(&self, event: Event, stream: Stream) -> Result<()> {
        let mut state = self.call();
        let end = state.end_of(stream);
        state.events.insert(event.0, Some(end)).expect("the event exists");
        Ok(())
    }

    unsafe fn wait(&self, stream: Stream, event: Event) -> Result<()> {
        let mut state = self.call();
        let point = state.events[&event.0];
        point.map_or(Ok(()), |point| state.push(stream, Job::Await(point)))
    }

    unsafe fn is_complete(&self, event: Event) -> Result<bool> {
        let (is_lucky, mut state) = (shuttle::rand::thread_rng().next_u32().is_multiple_of(3), self.call());
        let Some(point) = state.events[&event.0] else { return Ok(true) };
        if is_lucky {
            state.run_to(point);
        }
        Ok(state.streams[&point.0].0 >= point.1)
    }

    unsafe fn copy(&self, to: Addr, from: Addr, len: u64, stream: Stream) -> Result<()> {
        // SAFETY: the caller keeps the ranges mapped until the job has run.
        self.enqueue(stream, move || unsafe { (to as *mut u8).copy_from(from as *const u8, len as usize) })
    }

    unsafe fn upload(&self, to: Addr, bytes: &[u8], stream: Stream) -> Result<()> {
        // SAFETY: `bytes` stays borrowed until the copy has run.
        unsafe {
            self.copy(to, bytes.as_ptr() as Addr, bytes.len() as u64, stream).and(self.synchronize(stream))
        }
    }

    unsafe fn download(&self, bytes: &mut [u8], from: Addr, stream: Stream) -> Result<()> {
        let to = bytes.as_mut_ptr() as Addr;
        // SAFETY: `bytes` stays borrowed until the copy has run.
        unsafe { self.copy(to, from, bytes.len() as u64, stream).and(self.synchronize(stream)) }
    }

    fn load(&self, _: &'static Kernel) -> Result<()> {
        Ok(())
    }

    unsafe fn launch(&self, kernel: &'static Kernel, _: u32, args: &[u64], stream: Stream) -> Result<()> {
        let args = args.to_vec();
        // SAFETY: the caller passes the arguments that the kernel expects.
        self.enqueue(stream, move || unsafe { (kernel.cpu)(&args) })
    }
}

impl Graphs for Lazy {
    unsafe fn begin_capture(&self, _: Stream) -> Result<()> {
        unreachable!("checks bring their own templates")
    }

    unsafe fn end_capture(&self, _: Stream) -> Result<Template> {
        unreachable!("checks bring their own templates")
    }

    unsafe fn destroy_template(&self, template: Template) -> Result<()> {
        self.call().graphs.remove(&template.0).expect("the graph exists");
        Ok(())
    }

    unsafe fn topology(&self, template: Template, _: bool) -> Result<Topology> {
        let nodes = self.call().graphs[&template.0].0;
        Ok(Topology { key: nodes, nodes, is_exclusive: false })
    }

    unsafe fn instantiate(&self, template: Template) -> Result<Executable> {
        let mut state = self.call();
        let graph = state.graphs[&template.0].clone();
        Ok(Executable(state.add_graph(graph)))
    }

    unsafe fn update(&self, executable: Executable, template: Template) -> bool {
        let mut state = self.call();
        let graph = state.graphs[&template.0].clone();
        state.graphs.insert(executable.0, graph).expect("the executable exists");
        true
    }

    unsafe fn launch_executable(&self, executable: Executable, stream: Stream) -> Result<()> {
        let mut state = self.call();
        let work = state.graphs[&executable.0].1.clone();
        state.push(stream, Job::Run(work))
    }

    unsafe fn destroy_executable(&self, executable: Executable) -> Result<()> {
        // SAFETY: both kinds of graph are kept alike.
        unsafe { self.destroy_template(Template(executable.0)) }
    }
}
