//! Messages for the host. Nothing is printed: without a sink they are dropped.

use std::fmt;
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

/// Whether a message of this level would reach the host, for one that is costly to make.
pub(crate) fn is_wanted(level: Level) -> bool {
    SINK.with(|current| current.as_ref().is_some_and(|(least, _)| level >= *least))
}

pub(crate) fn write(level: Level, message: fmt::Arguments<'_>) {
    let wanted = |(least, sink): &(Level, Sink)| (level >= *least).then(|| sink.clone());
    if let Some(sink) = SINK.with(|current| current.as_ref().and_then(wanted)) {
        sink(level, &message.to_string());
    }
}

/// Formats a message of the named level: `log!(Info, "{count} steps")`.
macro_rules! log {
    ($level:ident, $($message:tt)+) => {
        $crate::log::write($crate::log::Level::$level, format_args!($($message)+))
    };
}

pub(crate) use log;
