//! The two proofs, as text, and checking them with no database.

use std::fmt;
use std::str::FromStr;

use base64::prelude::*;

use super::checkpoint::Checkpoint;
use super::merkle::{self, Hash};
use crate::domain::Invalid;

const HEADER: &str = "c2sp.org/tlog-proof@v1";

/// It is displayed with its last line feed.
pub struct Proof {
    pub claim: Claim,
    pub(super) hashes: Vec<Hash>,
    pub checkpoint: Checkpoint,
}

pub enum Claim {
    /// This line is in the log. Written as a c2sp.org/tlog-proof, with the line as its `extra`.
    Row { line: Vec<u8>, index: u64 },
    /// The log begins with what it held at this size. Written as c2sp.org/tlog-witness asks for it.
    Extends { old_size: u64 },
}

impl Proof {
    /// Whether the hashes lead to the checkpoint, whose signature is the caller's to check.
    pub fn holds(&self, earlier: Option<&Checkpoint>) -> bool {
        let (hashes, tree) = (&self.hashes, self.checkpoint.tree());
        match &self.claim {
            Claim::Row { line, index } => merkle::proves_inclusion(hashes, (*index, merkle::leaf(line)), tree),
            Claim::Extends { old_size } => {
                earlier.is_some_and(|old| old.size == *old_size && merkle::proves_consistency(hashes, old.tree(), tree))
            }
        }
    }
}

impl fmt::Display for Proof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.claim {
            Claim::Row { line, index } => {
                writeln!(f, "{HEADER}\nextra {}\nindex {index}", BASE64_STANDARD.encode(line))?;
            }
            Claim::Extends { old_size } => writeln!(f, "old {old_size}")?,
        }
        self.hashes.iter().try_for_each(|hash| writeln!(f, "{}", merkle::encode(hash)))?;
        write!(f, "\n{}", self.checkpoint)
    }
}

impl FromStr for Proof {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if !text.starts_with(HEADER) && !text.starts_with("old ") {
            return Err(Invalid::new("it does not begin as one that `tollbook audit prove` prints"));
        }
        let (head, note) = text.split_once("\n\n").ok_or_else(|| Invalid::new("it ends before its checkpoint"))?;
        let mut lines = head.split('\n');
        let claim = claim(&mut lines).ok_or_else(|| Invalid::new("its first lines cannot be read"))?;
        let hashes = lines.map(merkle::decode).collect::<Option<_>>();
        let hashes = hashes.ok_or_else(|| Invalid::new("one of its hashes cannot be read"))?;
        Ok(Self { claim, hashes, checkpoint: note.parse()? })
    }
}

fn claim<'a>(lines: &mut impl Iterator<Item = &'a str>) -> Option<Claim> {
    match lines.next()? {
        HEADER => Some(Claim::Row {
            line: BASE64_STANDARD.decode(lines.next()?.strip_prefix("extra ")?).ok()?,
            index: merkle::number(lines.next()?.strip_prefix("index ")?)?,
        }),
        first => Some(Claim::Extends { old_size: merkle::number(first.strip_prefix("old ")?)? }),
    }
}
