//! Which routes could share a request, found without trying every pair.

use std::collections::HashMap;
use std::sync::Arc;

use super::Route;
use super::pattern::Segment;
use crate::support::letter_case::fold;

/// A part of a request that a route can fix. A `{*name}` hides the distance to the end that lies beyond it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Host,
    FromStart(usize),
    FromEnd(usize),
}

/// A place, and which part of its text: all of it, or the byte that lies so far from its end. Suffixes fix only those.
type Part = (Place, Option<usize>);

const SUFFIX_BYTES: usize = 8;

/// Folded, so that the answers hold whether or not letter case counts.
type Fixed = HashMap<Part, Vec<u8>>;

#[derive(Default)]
struct Column {
    by_text: HashMap<Vec<u8>, Vec<usize>>,
    /// The routes that do not fix this place.
    open: Vec<usize>,
}

pub struct Overlaps<'r> {
    routes: Vec<&'r Arc<Route>>,
    columns: HashMap<Part, Column>,
}

impl<'r> Overlaps<'r> {
    pub fn among(routes: impl IntoIterator<Item = &'r Arc<Route>>) -> Self {
        let routes: Vec<_> = routes.into_iter().collect();
        let all = || routes.iter().map(|route| fixed(route.host.as_deref(), route.path.segments()));
        // Single bytes are worth their room only where there are suffixes.
        let has_suffix = |fixed: &Fixed, (place, _): &Part| !fixed.contains_key(&(*place, None));
        let mut columns = HashMap::<Part, Column>::new();
        for fixed in all() {
            let parts = fixed.keys().filter(|part| part.1.is_none() || has_suffix(&fixed, part));
            columns.extend(parts.map(|part| (*part, Column::default())));
        }
        for (index, mut fixed) in all().enumerate() {
            for (place, column) in &mut columns {
                fixed
                    .remove(place)
                    .map_or(&mut column.open, |text| column.by_text.entry(text).or_default())
                    .push(index);
            }
        }
        Self { routes, columns }
    }

    /// Every route that shares a request with this host and path, and perhaps some more, in their given order.
    pub fn with(&self, host: Option<&str>, path: &[Segment]) -> Vec<&'r Arc<Route>> {
        let fitting: Vec<[&[usize]; 2]> = (fixed(host, path).iter())
            .filter_map(|(place, text)| {
                let column = self.columns.get(place)?;
                Some([column.by_text.get(text).map_or(&[][..], Vec::as_slice), &column.open])
            })
            .collect();
        let Some(fewest) = fitting.iter().min_by_key(|[same, open]| same.len() + open.len()) else {
            return self.routes.clone();
        };
        let mut found = fewest.concat();
        found.retain(|index| fitting.iter().all(|lists| lists.iter().any(|list| list.binary_search(index).is_ok())));
        found.sort_unstable();
        found.into_iter().filter_map(|index| self.routes.get(index).copied()).collect()
    }
}

fn fixed(host: Option<&str>, path: &[Segment]) -> Fixed {
    let is_one = |segment: &&Segment| !matches!(segment, Segment::Rest { .. });
    let from_start = (0..).map(Place::FromStart).zip(path.iter().take_while(is_one));
    let from_end = (0..).map(Place::FromEnd).zip(path.iter().rev().take_while(is_one));
    let mut fixed = Fixed::new();
    for (place, segment) in from_start.chain(from_end) {
        let (Segment::Literal(text) | Segment::Parameter { suffix: text, .. }) = segment else { continue };
        let text = fold(text);
        let last_bytes = text.bytes().rev().take(SUFFIX_BYTES).enumerate();
        fixed.extend(last_bytes.map(|(distance, byte)| ((place, Some(distance)), vec![byte])));
        fixed.extend(matches!(segment, Segment::Literal(_)).then(|| ((place, None), text.as_bytes().into())));
    }
    fixed.extend(host.filter(|host| !host.starts_with('*')).map(|host| ((Place::Host, None), host.into())));
    fixed
}
