//! How a program learns that whoever reads its events has died.
#![allow(unsafe_code)]

use std::io;
use std::sync::atomic::{AtomicU32, Ordering};

/// Puts this thread's id in `word`, and has the kernel take it out when the
/// thread ends, however it does. The thread must hold no robust mutex.
pub fn hold_while_alive(word: &'static AtomicU32) -> io::Result<()> {
    // A robust list of one entry: the head's three words, then the entry's link.
    let list: &mut [usize; 4] = Box::leak(Box::default());
    let (head, entry) = (list.as_ptr() as usize, &raw const list[3] as usize);
    *list = [entry, (word.as_ptr() as usize).wrapping_sub(entry), 0, head];
    // SAFETY: the list and the word last as long as the process.
    let (result, tid) = unsafe {
        let result = libc::syscall(
            libc::SYS_set_robust_list,
            list.as_ptr(),
            size_of::<[usize; 3]>(),
        );
        (result, libc::gettid())
    };
    word.store(tid as u32, Ordering::SeqCst);
    if result == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}
