//! Small helpers that several modules share.

pub mod letter_case;
pub mod pem_file;
pub mod plural;
pub mod room;
pub mod shell;
pub mod shutdown;
pub mod spreadsheet;
pub mod terminal;
pub mod text_file;
pub mod throttle;
