//! How a command ends badly, and the exit code that tells a script which way.

use std::io::{self, Write};
use std::process::ExitCode;

use crate::store;

pub enum Failure {
    /// It could not be done: exit code 1.
    Failed(anyhow::Error),
    /// The arguments make no sense: exit code 2.
    Usage(String),
    /// It was refused, or something was found (denied, conflict, tampering): exit code 3.
    Refused(String),
    /// It ran, and found a difference. That is a result and no error: exit code 3.
    Differs(String),
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

impl Failure {
    pub fn report(self) -> ExitCode {
        let (code, message) = match self {
            // The reader has gone, as `head` does.
            Self::Failed(error) if is_broken_pipe(&error) => return ExitCode::FAILURE,
            Self::Failed(error) => (1, describe(&error)),
            Self::Usage(message) => (2, message),
            Self::Refused(message) => (3, message),
            Self::Differs(result) => {
                let _ = writeln!(io::stderr(), "{result}");
                return ExitCode::from(3);
            }
        };
        let _ = writeln!(io::stderr(), "error: {message}");
        ExitCode::from(code)
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn describe(error: &anyhow::Error) -> String {
    let mut causes = Vec::new();
    for cause in error.chain() {
        if let Some(database) = cause.downcast_ref() {
            causes.push(store::describe(database));
            break;
        }
        causes.push(cause.to_string());
    }
    causes.join(": ")
}
