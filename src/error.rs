//! The one error type of the library.

use std::fmt::{Arguments, Display};

/// What went wrong, in classes that a program can act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The caller passed something impossible: a wrong shape, name, dtype or option.
    InvalidArgument,
    /// The request is valid, but Tenon or this machine cannot do it.
    Unsupported,
    /// An allocation failed.
    OutOfMemory,
    /// The operating system refused to read or write a file.
    Io,
    /// A file or byte string is truncated, damaged or of another format.
    InvalidData,
    /// A device or its driver failed.
    Device,
    /// A bug in Tenon.
    Internal,
    /// The time allowed for a wait has passed.
    TimedOut,
    /// A signal's handler ran during a wait.
    Interrupted,
    /// The host's own code failed, for a reason that no other kind fits.
    Callback,
    /// The work was stopped through its cancel token, or by its watcher of progress.
    Cancelled,
}

/// A failure: its kind, and a message that names the thing, its value and what was expected.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Box<Failure>);

/// Behind a pointer, it leaves results small enough for registers.
#[derive(Clone, Debug)]
struct Failure {
    kind: ErrorKind,
    message: String,
}

/// The result of every fallible call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Makes an error.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Failure { kind, message: message.into() }))
    }

    /// For `error!`. Being cold, it has the compiler keep the code that leads to it small.
    #[cold]
    #[inline(never)]
    pub(crate) fn formatted(kind: ErrorKind, message: Arguments<'_>) -> Self {
        Self::new(kind, message.to_string())
    }

    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Puts the file, node or argument that the error is about in front of its message.
    pub fn about(self, subject: impl Display) -> Self {
        Self::formatted(self.kind(), format_args!("{subject}: {self}"))
    }
}

/// Formats an [`Error`] of the named kind: `error!(Unsupported, "rank {rank}")`.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::formatted($crate::ErrorKind::$kind, format_args!($($message)+))
    };
}

/// Returns an [`Error`] of the named kind.
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::error::error!($($error)+))
    };
}

/// Returns an [`Error`] of the named kind unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        if !$condition {
            $crate::error::bail!($($error)+);
        }
    };
}

pub(crate) use {bail, ensure, error};
