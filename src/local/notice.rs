//! What a running stack tells its user.

use std::fmt::Display;
use std::io::{self, Write};

use crate::support::terminal::safe;

/// On standard error. A terminal that has gone is no reason to stop serving.
pub fn notice(text: impl Display) {
    for line in text.to_string().lines() {
        let _ = writeln!(io::stderr(), "{}", safe(&line.replace('\t', " ")));
    }
}
