//! The tree as the database stores it: every leaf, and the upper nodes.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;

use jiff::Timestamp;
use tokio_postgres::Row;
use tokio_postgres::types::Type;
use uuid::Uuid;

use super::event_ids::{self, EventId, Packer};
use super::merkle::{self, Frontier, Hash};
use crate::audit::connection::{Audit, Parameters, Plan};
use crate::audit::event::Position;
use crate::audit::seal::chain;
use crate::audit::seal::hash::Seal;
use crate::audit::seal::lines::Line;
use crate::store::admin_error::AdminError;

/// What a page of `ql3.audit_leaves` has room for, of one run's hashes and ids.
const RUN_BYTES: usize = 8_104;
/// Lower nodes are worked out from the leaves.
const LOWEST_STORED: u32 = 10;
const RUNS_PER_WRITE: usize = 400;
const LEAVES_PER_READ: u64 = 50_000;

/// Leaves that follow each other, under one seal.
pub struct Run {
    pub first: u64,
    pub seal: i64,
    pub first_at: Timestamp,
    pub hashes: Vec<Hash>,
    pub event_ids: Vec<EventId>,
}

impl Run {
    pub fn end(&self) -> u64 {
        self.first + self.hashes.len() as u64
    }

    /// Of its first row.
    pub fn position(&self) -> Position {
        let event_id = Uuid::from_bytes(self.event_ids.first().copied().unwrap_or_default());
        Position { occurred_at: self.first_at, event_id }
    }

    fn from_row(row: &Row) -> Result<Self, tokio_postgres::Error> {
        let hashes = row.try_get::<_, &[u8]>("hashes")?.as_chunks().0.to_vec();
        let mut event_ids = Vec::from_iter(event_ids::unpack(row.try_get("event_ids")?));
        // No leaf may escape a comparison for want of a name.
        event_ids.resize(hashes.len(), [0; 16]);
        Ok(Self {
            first: row.try_get::<_, i64>("first")?.cast_unsigned(),
            seal: row.try_get("seal")?,
            first_at: row.try_get("first_at").unwrap_or(Timestamp::MIN),
            hashes,
            event_ids,
        })
    }
}

/// The runs that hold these leaves, up to the first that is missing.
pub async fn runs(audit: &Audit, leaves: Range<u64>) -> Result<Vec<Run>, AdminError> {
    let sql = "SELECT * FROM ql3.audit_leaves \
               WHERE first >= (SELECT max(first) FROM ql3.audit_leaves WHERE first <= $1) AND first < $2 ORDER BY first";
    let (start, end) = (leaves.start.cast_signed(), leaves.end.cast_signed());
    let mut runs: Vec<Run> = Vec::new();
    for row in audit.rows(Plan::InOrder, sql, &[(&start, Type::INT8), (&end, Type::INT8)]).await? {
        let run = Run::from_row(&row)?;
        if !runs.last().map_or(run.end() > leaves.start, |last| last.end() == run.first) {
            break;
        }
        runs.push(run);
    }
    Ok(runs)
}

/// By the index at which each ends, and its height.
type Nodes = BTreeMap<(u64, u32), Hash>;

async fn nodes(audit: &Audit, condition: &str, parameters: Parameters<'_>) -> Result<Nodes, AdminError> {
    let sql = format!("SELECT ends, height, hash FROM ql3.audit_nodes WHERE {condition}");
    let node = |row: &Row| {
        let place = (row.try_get::<_, i64>(0)?.cast_unsigned(), row.try_get::<_, i32>(1)?.cast_unsigned());
        Ok((place, row.try_get::<_, &[u8]>(2)?.try_into().unwrap_or_default()))
    };
    audit.rows(Plan::Any, &sql, parameters).await?.iter().map(node).collect()
}

/// The hash of each subtree, or `None` if the database lacks a part of one.
pub async fn hashes(audit: &Audit, subtrees: &[Range<u64>]) -> Result<Option<Vec<Hash>>, AdminError> {
    let parts: Vec<_> = subtrees.iter().cloned().map(merkle::whole_parts).collect();
    let height = |part: &Range<u64>| (part.end - part.start).ilog2();
    let (high, low): (Vec<_>, Vec<_>) = parts.iter().flatten().partition(|part| height(part) >= LOWEST_STORED);

    let ends: Vec<_> = high.iter().map(|part| part.end.cast_signed()).collect();
    let nodes = nodes(audit, "ends = ANY ($1)", &[(&ends, Type::INT8_ARRAY)]).await?;
    // The low parts lie under a few of the lowest stored nodes.
    let mut blocks = BTreeMap::<u64, Range<u64>>::new();
    for part in low {
        let block = blocks.entry(part.start >> LOWEST_STORED).or_insert_with(|| part.clone());
        *block = block.start.min(part.start)..block.end.max(part.end);
    }
    let mut leaves = BTreeMap::new();
    for block in blocks.into_values() {
        leaves.extend(runs(audit, block).await?.into_iter().flat_map(|run| (run.first..).zip(run.hashes)));
    }

    let of_part = |part: &Range<u64>| {
        if height(part) >= LOWEST_STORED {
            return nodes.get(&(part.end, height(part))).copied();
        }
        let mut subtree = Frontier::default();
        for index in part.clone() {
            subtree.push(*leaves.get(&index)?, |_, _| ());
        }
        Some(subtree.root())
    };
    let of_subtree = |parts: &Vec<_>| Some(merkle::join(&parts.iter().map(of_part).collect::<Option<Vec<_>>>()?));
    Ok(parts.iter().map(of_subtree).collect())
}

/// That of the tree's first `size` leaves.
pub async fn frontier(audit: &Audit, size: u64) -> Result<Option<Frontier>, AdminError> {
    Ok(hashes(audit, &merkle::whole_parts(0..size)).await?.map(|hashes| Frontier::new(size, hashes)))
}

/// The seal that the first `size` leaves end with, if the chain still has it, ending at `until` where that is known.
pub async fn last_seal(audit: &Audit, size: u64, until: Option<Timestamp>) -> Result<Option<Seal>, AdminError> {
    let Some(run) = runs(audit, size.saturating_sub(1)..size).await?.pop() else { return Ok(None) };
    Ok(chain::numbered(audit, run.seal).await?.filter(|seal| {
        let holds_the_run = seal.covers_from <= Some(run.first_at) && run.first_at < seal.covers_until;
        holds_the_run && until.is_none_or(|until| until == seal.covers_until)
    }))
}

/// The index of a row's leaf, among the first `size`.
pub async fn find(audit: &Audit, occurred_at: Timestamp, leaf: &Hash, size: u64) -> Result<Option<u64>, AdminError> {
    let parameters: Parameters =
        &[(&occurred_at, Type::TIMESTAMPTZ), (&leaf.as_slice(), Type::BYTEA), (&size.cast_signed(), Type::INT8)];
    let row = audit.rows(Plan::InOrder, include_str!("sql/find_leaf.sql"), parameters).await?.pop();
    let Some(run) = row.as_ref().map(Run::from_row).transpose()? else { return Ok(None) };
    Ok((run.first..size).zip(&run.hashes).find(|(_, hash)| *hash == leaf).map(|(index, _)| index))
}

/// Reads the tree's leaves in order, and hashes them all again.
pub struct Walk<'a> {
    audit: &'a Audit,
    end: u64,
    frontier: Frontier,
    /// The root at each size that was asked for, once the walk has passed it.
    pub roots: BTreeMap<u64, Option<Hash>>,
    /// The leaves under the first stored node that is not their hash.
    pub first_wrong_node: Option<Range<u64>>,
}

impl<'a> Walk<'a> {
    /// It goes as far as the largest of `sizes`.
    pub fn new(audit: &'a Audit, sizes: impl IntoIterator<Item = u64>) -> Self {
        let roots: BTreeMap<_, _> =
            sizes.into_iter().map(|size| (size, (size == 0).then(|| merkle::join(&[])))).collect();
        let end = roots.keys().last().copied().unwrap_or_default();
        Self { audit, end, frontier: Frontier::default(), roots, first_wrong_node: None }
    }

    /// It goes on from a tree that is taken as it is.
    pub fn between(audit: &'a Audit, frontier: Frontier, end: u64) -> Self {
        Self { audit, end, frontier, roots: BTreeMap::new(), first_wrong_node: None }
    }

    /// Of the leaves that it has passed.
    pub fn root(&self) -> Hash {
        self.frontier.root()
    }

    /// How many leaves it has passed.
    pub fn size(&self) -> u64 {
        self.frontier.size()
    }

    /// Empty at the end, or where a leaf is missing.
    pub async fn next(&mut self) -> Result<Vec<Run>, AdminError> {
        let start = self.size();
        if start >= self.end {
            return Ok(Vec::new());
        }
        let mut runs = runs(self.audit, start..self.end.min(start + LEAVES_PER_READ)).await?;
        if runs.first().is_some_and(|run| run.first != start) {
            runs.clear();
        }
        // A leaf past the last checkpoint vouches for nothing.
        if let Some(last) = runs.last_mut() {
            last.hashes.truncate(usize::try_from(self.end - last.first).unwrap_or(usize::MAX));
        }
        let (after, end) = (start.cast_signed(), runs.last().map_or(start, Run::end).cast_signed());
        let stored = nodes(self.audit, "ends > $1 AND ends <= $2", &[(&after, Type::INT8), (&end, Type::INT8)]).await?;
        for leaf in runs.iter().flat_map(|run| &run.hashes) {
            let size = self.frontier.size() + 1;
            self.frontier.push(*leaf, |height, hash| {
                if height >= LOWEST_STORED && stored.get(&(size, height)) != Some(hash) {
                    self.first_wrong_node.get_or_insert(size - (1 << height)..size);
                }
            });
            if let Some(root) = self.roots.get_mut(&size) {
                *root = Some(self.frontier.root());
            }
        }
        Ok(runs)
    }
}

/// A [`Run`] as it is stored.
struct NewRun {
    first: u64,
    seal: i64,
    first_at: Timestamp,
    hashes: Vec<u8>,
    event_ids: Packer,
}

impl NewRun {
    fn is_full(&self) -> bool {
        self.hashes.len() + self.event_ids.bytes.len() + size_of::<Hash>() + event_ids::LONGEST > RUN_BYTES
    }
}

/// Adds leaves. They count for nothing until they are signed, and the next sealer writes them again.
pub struct Writer<'a> {
    audit: &'a Audit,
    origin: &'a str,
    frontier: Frontier,
    runs: Vec<NewRun>,
    nodes: Vec<(i64, i32, Hash)>,
    is_overtaken: bool,
}

impl<'a> Writer<'a> {
    pub fn new(audit: &'a Audit, origin: &'a str, frontier: Frontier) -> Self {
        Self { audit, origin, frontier, runs: Vec::new(), nodes: Vec::new(), is_overtaken: false }
    }

    pub fn size(&self) -> u64 {
        self.frontier.size()
    }

    /// Runs depend on the seals and their rows alone, so two sealers write the same ones.
    pub async fn add(&mut self, seal: i64, lines: &[Line]) -> Result<(), AdminError> {
        for Line { position, leaf, .. } in lines {
            let first = self.frontier.size();
            if self.runs.last().is_none_or(|run| run.seal != seal || run.is_full()) {
                if self.runs.len() == RUNS_PER_WRITE {
                    self.write().await?;
                }
                let first_at = position.occurred_at;
                self.runs.push(NewRun { first, seal, first_at, hashes: Vec::new(), event_ids: Packer::default() });
            }
            if let Some(run) = self.runs.last_mut() {
                run.hashes.extend(leaf);
                run.event_ids.push(position.event_id.into_bytes());
            }
            self.frontier.push(*leaf, |height, hash| {
                if height >= LOWEST_STORED {
                    self.nodes.push((first.cast_signed() + 1, height.cast_signed(), *hash));
                }
            });
        }
        Ok(())
    }

    /// The tree, once all of it is stored. `None`: another sealer signed a part of it first.
    pub async fn finish(mut self) -> Result<Option<Frontier>, AdminError> {
        self.write().await?;
        Ok((!self.is_overtaken).then_some(self.frontier))
    }

    async fn write(&mut self) -> Result<(), AdminError> {
        let (runs, nodes) = (mem::take(&mut self.runs), mem::take(&mut self.nodes));
        let Some(first) = runs.first().filter(|_| !self.is_overtaken) else { return Ok(()) };
        let parameters: Parameters = &[
            (&self.origin, Type::TEXT),
            (&first.first.cast_signed(), Type::INT8),
            (&self.frontier.size().cast_signed(), Type::INT8),
            (&column(&runs, |run| run.first.cast_signed()), Type::INT8_ARRAY),
            (&column(&runs, |run| run.seal), Type::INT8_ARRAY),
            (&column(&runs, |run| run.first_at), Type::TIMESTAMPTZ_ARRAY),
            (&column(&runs, |run| run.hashes.as_slice()), Type::BYTEA_ARRAY),
            (&column(&runs, |run| run.event_ids.bytes.as_slice()), Type::BYTEA_ARRAY),
            (&column(&nodes, |node| node.0), Type::INT8_ARRAY),
            (&column(&nodes, |node| node.1), Type::INT4_ARRAY),
            (&column(&nodes, |node| node.2.as_slice()), Type::BYTEA_ARRAY),
        ];
        let sql = "SELECT ql3.store_audit_leaves($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)";
        self.is_overtaken = !self.audit.call::<bool>(sql, parameters).await?;
        Ok(())
    }
}

fn column<'a, R, T>(rows: &'a [R], value: impl Fn(&'a R) -> T) -> Vec<T> {
    rows.iter().map(value).collect()
}
