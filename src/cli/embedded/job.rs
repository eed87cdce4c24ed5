//! A call under way on threads of its own.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use super::Reply;
use super::call::Call;
use crate::cancel::Cancellation;
use crate::error::{Error, Result};
use crate::resolve::Library;

/// As much as the command has on its main thread.
const STACK_BYTES: usize = 8 << 20;

/// Dropping it stops the work.
pub struct Job {
    reply: Receiver<Result<Reply>>,
    cancellation: Cancellation,
}

impl Job {
    /// `call` is JSON.
    pub fn start(call: &str) -> Result<Self> {
        let call: Call = serde_json::from_str(call).map_err(Error::input)?;
        let cancellation = Cancellation::default();
        let obeyed = cancellation.clone();
        // Unlike rayon's global pool, this one holds up no other call, and survives a `fork`.
        let pool = rayon::ThreadPoolBuilder::new()
            .stack_size(STACK_BYTES)
            .start_handler(move |_| obeyed.obey())
            .build()
            .map_err(|cause| Error::Failed(format!("cannot start threads: {cause}")))?;
        let (sender, reply) = channel();
        pool.spawn(move || {
            // Each call reads its files afresh, as a command does.
            let library = Library::default();
            if let Ok(reply) = catch_unwind(AssertUnwindSafe(|| call.answer(&library))) {
                // Fails only if nobody waits any more.
                let _ = sender.send(reply);
            }
        });
        Ok(Self {
            reply,
            cancellation,
        })
    }

    /// Nothing if the work goes on for longer.
    pub fn wait(&mut self, patience: Duration) -> Option<Result<Reply>> {
        match self.reply.recv_timeout(patience) {
            Ok(reply) => Some(reply),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => Some(Err(Error::Failed(
                "inferplan has a bug; standard error says where it stopped".into(),
            ))),
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.cancellation.cancel();
    }
}
