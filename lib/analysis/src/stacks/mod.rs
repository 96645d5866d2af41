//! Pairs events into calls by their numbers, using only what text has too.
//!
//! Each thread has a stack of open calls, and the innermost earns the thread's
//! time as its own. Annotations say when a coroutine's calls are suspended and resumed.
//! Where those are missing, a call that ends when it is not innermost shows that those
//! above it were a coroutine, and they are brought back when one of them ends.

mod annotated;
mod coroutine;
mod switch;
mod turned_off;

use rustc_hash::FxHashMap;
use trtools_format::annotation::Annotation;
use trtools_format::events::{Catalog, Event, Kind};

/// With more open calls than this, the older half is given up: in text or one
/// CPU's file, their ends may never come.
const MAX_OPEN_CALLS: usize = 400_000;
/// The limit for a whole recording. It is higher, since no ends are missing
/// there, and so the program really had that many calls open.
const MAX_RECORDED_OPEN_CALLS: usize = 16_000_000;

/// An open call.
pub struct Frame<D> {
    /// Its number.
    pub call: u64,
    /// When it began.
    pub start: u64,
    /// For how long it has been the innermost call of a thread.
    pub own: u64,
    /// Its function's [`Catalog::identity`].
    pub function: u32,
    /// Whether it is the outermost call of a resumed coroutine, and so was not called by the frame under it.
    is_base: bool,
    /// Whether it began in a stall of the clock.
    is_stalled: bool,
    /// What the observer keeps with the call.
    pub data: D,
}

impl<D> Frame<D> {
    /// The call's length, unless it began or ended in a stall of the clock.
    #[inline(always)]
    pub fn duration(&self, end: &Event) -> Option<u64> {
        (!(self.is_stalled | end.is_stalled)).then(|| end.time.saturating_sub(self.start))
    }
}

/// Where and when a stack changes.
pub struct Step<'a, L> {
    /// The event that causes it. Where calls are suspended, it may be another thread's.
    pub event: &'a Event,
    /// The value of [`Self::track`].
    #[deprecated = "use `track()`; a lane is a CPU's buffers in the shared memory"]
    pub lane: usize,
    /// The observer's state for the stack.
    pub state: &'a mut L,
    /// What the event refers to.
    pub catalog: &'a Catalog,
}

#[allow(deprecated)]
impl<'a, L> Step<'a, L> {
    #[inline(always)]
    fn new(event: &'a Event, track: usize, state: &'a mut L, catalog: &'a Catalog) -> Self {
        Self {
            event,
            lane: track,
            state,
            catalog,
        }
    }

    /// The [`Catalog::track`] of the thread whose stack changes.
    #[inline(always)]
    pub fn track(&self) -> usize {
        self.lane
    }
}

/// Is told of every change to the stacks. Frames leave a stack only from its top.
#[allow(unused_variables)]
pub trait Observer {
    /// Kept with each call.
    type Data;
    /// Kept with each stack; it may be reset whenever the stack is empty.
    type State: Default;
    /// How many of a coroutine's innermost calls a switch resumes; at least 4. The others
    /// follow when half of those have ended, so that a switch takes no longer at any depth.
    const RESUMED_CALLS: usize = usize::MAX;

    /// A call begins, inside `parent`.
    fn begin(&mut self, step: Step<Self::State>, parent: Option<&Frame<Self::Data>>) -> Self::Data;

    /// The innermost call ends.
    fn end(&mut self, step: Step<Self::State>, frame: &Frame<Self::Data>);

    /// The innermost call leaves its stack, to be resumed or abandoned later.
    fn suspend(&mut self, step: Step<Self::State>, frame: &mut Frame<Self::Data>) {}

    /// A suspended call is put on a stack.
    fn resume(&mut self, step: Step<Self::State>, frame: &mut Frame<Self::Data>) {}

    /// The end of a suspended call will not be seen.
    fn abandon(&mut self, time: u64, frame: &Frame<Self::Data>) {}

    /// An event pairs with nothing: a loss, or the end of a call that is not open.
    fn stray(&mut self, step: Step<Self::State>, parent: Option<&Frame<Self::Data>>) {}

    /// An annotation's turn has come; one on an event comes just before that event.
    /// If it concerns one thread, `thread` is that one's index in the catalog, and
    /// `innermost` is its innermost open call.
    fn annotate(
        &mut self,
        annotation: &Annotation,
        thread: Option<u32>,
        innermost: Option<&Frame<Self::Data>>,
        catalog: &Catalog,
    ) {
    }

    /// Calls [`Self::annotate`]. An observer that needs all the thread's open calls, which
    /// come outermost first, implements this instead.
    fn annotate_stack(
        &mut self,
        annotation: &Annotation,
        thread: Option<u32>,
        stack: &[Frame<Self::Data>],
        catalog: &Catalog,
    ) {
        self.annotate(annotation, thread, stack.last(), catalog);
    }
}

/// What could not be paired.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gaps {
    /// Calls whose end was not seen.
    pub unended: u64,
    /// Calls whose beginning was not seen.
    pub unbegun: u64,
    /// Events that the recorder lost.
    pub lost: u64,
}

impl Gaps {
    /// How many events have no partner.
    pub fn unpaired(self) -> u64 {
        self.unended + self.unbegun
    }

    /// Tells the user, if there is anything to tell.
    pub fn report(self) {
        let Self {
            unended,
            unbegun,
            lost,
        } = self;
        if let unpaired @ 1.. = self.unpaired() {
            trtools_cli::note(format_args!(
                "{unpaired} unpaired events: {unended} calls have no end here, and {unbegun} no beginning"
            ));
        }
        if lost > 0 {
            trtools_cli::warn(format_args!("{lost} events were lost in recording"));
        }
    }
}

/// Says that calls are being given up, since more than `limit` are open.
pub fn warn_of_open_calls(limit: usize) {
    trtools_cli::warn(format_args!(
        "over {limit} calls are open at once, so the older ones count as unpaired; \
         choose fewer with --tid, or give hist all of the trace files"
    ));
}

struct Stack<O: Observer> {
    frames: Vec<Frame<O::Data>>,
    state: O::State,
    /// The time of the thread's latest event.
    time: u64,
    /// How many of its frames, from the bottom, are in [`Stacks::places`].
    indexed: usize,
    /// While the thread is known to be in a coroutine: how many frames are on its own stack.
    own_frames: Option<usize>,
    /// Where a coroutine has been resumed without its outer calls.
    cut: Option<coroutine::Cut>,
    /// Whether it is in [`Stacks::changed`].
    is_changed: bool,
}

impl<O: Observer> Default for Stack<O> {
    fn default() -> Self {
        Self {
            frames: Vec::new(),
            state: O::State::default(),
            time: 0,
            indexed: 0,
            own_frames: None,
            cut: None,
            is_changed: false,
        }
    }
}

/// The open calls of all threads.
pub struct Stacks<O: Observer> {
    /// What is told of each change to the stacks.
    pub observer: O,
    stacks: Vec<Stack<O>>,
    /// The suspended calls by number, each with the number of its caller in its coroutine, or 0.
    suspended: FxHashMap<u64, (Frame<O::Data>, u64)>,
    /// The track and level of calls. It is filled only when an end doesn't match
    /// the top of its stack, so that plain traces never pay for it.
    places: FxHashMap<u64, (u32, u32)>,
    /// The tracks that may have frames missing from `places`.
    changed: Vec<usize>,
    /// The tracks whose stacks became empty in this batch.
    emptied: Vec<usize>,
    open: usize,
    max_open: usize,
    /// Whether `max_open` has ever been reached, and so has been warned of.
    has_overflowed: bool,
    latest: Option<Event>,
    gaps: Gaps,
    /// The first `threads_seen` of the catalog's threads, for annotations that name one by its id.
    threads_by_id: FxHashMap<u32, u32>,
    threads_seen: usize,
}

impl<O: Observer> Stacks<O> {
    /// Starts with no call open.
    pub fn new(observer: O) -> Self {
        Self {
            observer,
            stacks: Vec::new(),
            suspended: FxHashMap::default(),
            places: FxHashMap::default(),
            changed: Vec::new(),
            emptied: Vec::new(),
            open: 0,
            max_open: MAX_OPEN_CALLS,
            has_overflowed: false,
            latest: None,
            gaps: Gaps::default(),
            threads_by_id: FxHashMap::default(),
            threads_seen: 0,
        }
    }

    /// Allows as many open calls as a whole recording may have.
    pub(crate) fn expect_all_ends(&mut self) {
        self.max_open = MAX_RECORDED_OPEN_CALLS;
    }

    /// Takes the next events.
    pub fn feed(&mut self, mut events: &[Event], catalog: &Catalog) {
        self.latest = events.last().copied().or(self.latest);
        self.stacks
            .resize_with(catalog.threads.len(), Stack::default);
        while let Some(first) = events.first() {
            let track = catalog.track(first.thread);
            let taken = self.feed_plain(track, events, catalog);
            if taken == 0 {
                self.feed_unusual(track, first, catalog);
            }
            events = &events[taken.max(1)..];
        }
        // Threads come and go by the thousand, so an idle one keeps no memory.
        for track in self.emptied.drain(..) {
            let stack = &mut self.stacks[track];
            if stack.frames.is_empty() {
                (stack.frames, stack.state) = Default::default();
            }
        }
    }

    /// Takes the leading events of one thread that nest plainly, and returns how many.
    #[inline]
    fn feed_plain(&mut self, track: usize, events: &[Event], catalog: &Catalog) -> usize {
        let (stack, thread) = (&mut self.stacks[track], events[0].thread);
        let others = self.open - stack.frames.len();
        let max_depth = self.max_open.saturating_sub(others);
        let (mut taken, mut time) = (0, stack.time);
        let plain_from = stack.guarded_frames();
        // A local, so that the compiler can keep its length in a register.
        let mut frames = std::mem::take(&mut stack.frames);
        for event in events.iter().take_while(|event| event.thread == thread) {
            let depth = frames.len();
            if let Some(innermost) = frames.last_mut() {
                innermost.own = innermost.own.wrapping_add(event.time.saturating_sub(time));
            }
            time = event.time;
            let step = Step::new(event, track, &mut stack.state, catalog);
            if event.kind == Kind::Enter && depth < max_depth {
                let data = self.observer.begin(step, frames.last());
                frames.push(Frame {
                    call: event.call,
                    start: event.time,
                    own: 0,
                    function: catalog.identity(event.function),
                    is_base: false,
                    is_stalled: event.is_stalled,
                    data,
                });
            } else if event.kind.is_end()
                && depth > plain_from
                && frames[depth - 1].call == event.call
            {
                self.observer.end(step, &frames[depth - 1]);
                frames.truncate(depth - 1);
            } else {
                break;
            }
            taken += 1;
        }
        (stack.frames, stack.time) = (frames, time);
        self.open = others + stack.frames.len();
        if stack.frames.is_empty() {
            self.emptied.push(track);
        }
        if !std::mem::replace(&mut stack.is_changed, true) {
            self.changed.push(track);
        }
        taken
    }

    /// Abandons the calls that are still open, and says what was left unpaired.
    pub fn finish(&mut self, catalog: &Catalog) -> Gaps {
        if let Some(latest) = self.latest.take() {
            self.abandon_older(u64::MAX, &latest, catalog);
        }
        self.gaps
    }
}
