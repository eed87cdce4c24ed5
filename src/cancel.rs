//! Stops a question that nobody waits for any more, in a process that must go on.
//!
//! A checkpoint unwinds, so that no search has to pass a cancellation up by hand. Put none where a
//! static is being filled or a file written.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

thread_local!(static OBEYED: OnceCell<Cancellation> = const { OnceCell::new() });

#[derive(Clone, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    /// For the rest of this thread's life.
    pub fn obey(&self) {
        OBEYED.with(|obeyed| {
            obeyed.get_or_init(|| self.clone());
        });
    }

    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[inline]
pub fn checkpoint() {
    let is_cancelled = |obeyed: &Cancellation| obeyed.0.load(Ordering::Relaxed);
    if OBEYED.with(|obeyed| obeyed.get().is_some_and(is_cancelled)) {
        // Unlike `panic!`, this prints nothing.
        std::panic::resume_unwind(Box::new(()));
    }
}
