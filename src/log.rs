//! Messages for the host. Without a sink they are dropped, unless a session was told to be verbose.

use std::cell::Cell;
use std::fmt;
use std::io::{self, Write};
use std::sync::Arc;

use crate::fork::Lock;

/// How much a message matters. Later variants matter more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Detail, such as the kernel chosen for each node.
    Debug,
    /// A summary of work done, such as a new plan's size.
    Info,
    /// Something works, but not as was asked.
    Warning,
}

/// Receives messages, on whichever thread made them, possibly on several at once.
pub type Sink = Arc<dyn Fn(Level, &str) + Send + Sync>;

static SINK: Lock<Option<(Level, Sink)>> = Lock::new(None);

/// Sends messages of at least `level` to `sink`, for the whole process. `None` drops them again.
///
/// The previous sink is dropped once the calls to it that are under way have returned.
pub fn set_sink(level: Level, sink: Option<Sink>) {
    // Dropping a sink runs the host's code, which must not happen under the lock.
    let previous = SINK.with(|current| std::mem::replace(current, sink.map(|sink| (level, sink))));
    drop(previous);
}

thread_local! {
    static IS_VERBOSE: Cell<bool> = const { Cell::new(false) };
}

/// Runs `body`, and if `is_verbose`, lets none of its messages on this thread be dropped.
pub(crate) fn verbose_if<T>(is_verbose: bool, body: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_VERBOSE.set(self.0);
        }
    }
    let _restore = Restore(IS_VERBOSE.replace(is_verbose));
    body()
}

/// Whether a message of this level would reach the host, for one that is costly to make.
pub(crate) fn is_wanted(level: Level) -> bool {
    IS_VERBOSE.get()
        || SINK.with(|current| current.as_ref().is_some_and(|(least, _)| level >= *least))
}

pub(crate) fn write(level: Level, message: fmt::Arguments<'_>) {
    let is_verbose = IS_VERBOSE.get();
    let wanted =
        |(least, sink): &(Level, Sink)| (is_verbose || level >= *least).then(|| sink.clone());
    match SINK.with(|current| current.as_ref().and_then(wanted)) {
        Some(sink) => sink(level, &message.to_string()),
        // A closed stream is no reason to fail.
        None if is_verbose => {
            drop(io::stderr().write_all(format!("tenon: {message}\n").as_bytes()))
        }
        None => {}
    }
}

/// Formats a message of the named level: `log!(Info, "{count} steps")`.
macro_rules! log {
    ($level:ident, $($message:tt)+) => {
        $crate::log::write($crate::log::Level::$level, format_args!($($message)+))
    };
}

pub(crate) use log;
