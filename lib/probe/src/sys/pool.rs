//! Our mapping of a pool, and the thread that answers its bell.

use super::alarm::Waker;
use super::signals;
use memmap2::MmapRaw;
use rustix::thread::futex;
use std::fs::File;
use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;
use trtools_runtime::layout::capture::{Board, LANE_WORDS, LANES, RECORD_WORDS};

const BUFFER_WORDS: usize = (LANE_WORDS + RECORD_WORDS) as usize;

/// The longest that a record waits to be read, while the tracer has nothing else to do.
const LAG: Duration = Duration::from_millis(20);

/// The size of the board and of that many lanes' buffers.
pub fn pool_bytes(lanes: usize) -> u64 {
    (size_of::<Board>() + lanes * BUFFER_WORDS * size_of::<u64>()) as u64
}

/// Wakes all that sleep on `word`, in any process.
pub fn wake(word: &AtomicU32) {
    let _ = futex::wake(word, futex::Flags::empty(), i32::MAX as u32);
}

/// The hooks record for as long as this lasts.
pub struct SharedPool {
    map: MmapRaw,
    is_over: Arc<AtomicBool>,
    keeper: Option<JoinHandle<()>>,
}

impl SharedPool {
    /// Gives a new file its size, and maps it.
    pub fn open(file: &File, tracer: Waker) -> io::Result<Self> {
        file.set_len(pool_bytes(LANES as usize))?;
        let mut pool = Self {
            map: MmapRaw::map_raw(file)?,
            is_over: Arc::default(),
            keeper: None,
        };
        // SAFETY: `drop` ends the thread before the memory is unmapped.
        let board: &'static Board = unsafe { &*std::ptr::from_ref(pool.board()) };
        let (is_over, (say, hear)) = (pool.is_over.clone(), mpsc::channel());
        // Signals are for the tracer's own thread.
        let mask = signals::change_mask(libc::SIG_BLOCK, u64::MAX);
        let keeper = std::thread::Builder::new()
            .name("bell".into())
            .spawn(move || {
                let _ = say.send(trtools_runtime::hold_while_alive(&board.keeper));
                answer_bell(board, &is_over, &tracer);
            });
        signals::change_mask(libc::SIG_SETMASK, mask);
        pool.keeper = Some(keeper?);
        hear.recv().map_err(io::Error::other)?.map(|()| pool)
    }

    #[inline]
    pub fn board(&self) -> &Board {
        // SAFETY: the mapping is larger and page-aligned, and a board is all atomic integers.
        unsafe { &*self.map.as_ptr().cast() }
    }

    #[inline]
    pub fn buffer(&self, lane: usize) -> &[AtomicU64; BUFFER_WORDS] {
        assert!(lane < LANES as usize);
        // SAFETY: it lies inside the mapping, is aligned, and is all atomic integers.
        unsafe { &*self.map.as_ptr().add(pool_bytes(lane) as usize).cast() }
    }
}

impl Drop for SharedPool {
    fn drop(&mut self) {
        self.is_over.store(true, SeqCst);
        self.board().bell.fetch_add(1, SeqCst);
        wake(&self.board().bell);
        self.keeper.take().map(JoinHandle::join);
    }
}

/// The tracer sleeps in `wait4`, which a program can't end without stopping.
fn answer_bell(board: &Board, is_over: &AtomicBool, tracer: &Waker) {
    let has_unread = || {
        let mut lanes = board
            .lanes
            .iter()
            .take(board.lanes_used.load(Relaxed) as usize);
        lanes.any(|lane| lane.head.load(Relaxed) != lane.tail.load(Relaxed))
    };
    let mut heard = 0;
    while !is_over.load(SeqCst) {
        let _ = futex::wait(
            &board.bell,
            futex::Flags::empty(),
            heard,
            LAG.try_into().ok().as_ref(),
        );
        let before = std::mem::replace(&mut heard, board.bell.load(SeqCst));
        if !is_over.load(SeqCst)
            && (heard != before || board.is_asleep.load(SeqCst) != 0 && has_unread())
        {
            tracer.nudge();
        }
    }
}
