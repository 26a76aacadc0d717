//! Arguments whose errors do not repeat the value, as clap's own would. It may be a key, or `s3://KEY:SECRET@BUCKET`.

use std::ffi::OsStr;

use clap::builder::{TypedValueParser, ValueParserFactory};
use clap::error::ErrorKind;
use clap::{Arg, Command};

use crate::audit::log::key::VerifierKey;
use crate::audit::seal::acknowledgement::Reference;
use crate::audit::storage::Location;
use crate::domain::Invalid;

#[derive(Clone)]
pub struct Unrepeated<T>(fn(&OsStr) -> Result<T, Invalid>);

impl<T: Clone + Send + Sync + 'static> TypedValueParser for Unrepeated<T> {
    type Value = T;

    fn parse_ref(&self, command: &Command, arg: Option<&Arg>, value: &OsStr) -> Result<T, clap::Error> {
        self.0(value).map_err(|why| {
            let flag = arg.and_then(Arg::get_long).unwrap_or_default();
            command.clone().error(ErrorKind::ValueValidation, format!("--{flag}: {why}"))
        })
    }
}

impl ValueParserFactory for Location {
    type Parser = Unrepeated<Self>;

    fn value_parser() -> Self::Parser {
        Unrepeated(|value| value.to_str().map_or_else(|| Ok(Self::Directory(value.into())), str::parse))
    }
}

impl ValueParserFactory for Reference {
    type Parser = Unrepeated<Self>;

    fn value_parser() -> Self::Parser {
        Unrepeated(|value| value.to_string_lossy().parse())
    }
}

impl ValueParserFactory for VerifierKey {
    type Parser = Unrepeated<Self>;

    fn value_parser() -> Self::Parser {
        Unrepeated(|value| value.to_string_lossy().parse())
    }
}
