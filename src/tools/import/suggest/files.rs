//! A web tool's files and static assets, which are no endpoints.

use std::collections::HashSet;

use super::{Seen, writes};
use crate::registry::shape::{ID, REST};

const ASSET_FOLDERS: [&str; 12] =
    ["static", "assets", "_next", "_app", "dist", "build", "css", "js", "fonts", "img", "themes", "kernelspecs"];

/// Not `json`, `xml` or `php`, which end the names of endpoints, and no word that could be a verb, as in `users.list`.
const FILE_ENDINGS: &str = "avif c cjs cpp css csv doc docx eot gif go gz h htm html ico ipynb java jpeg jpg js map md \
    mjs mp3 mp4 otf parquet pdf png ppt pptx py r rs sh svg tar tgz toml ts tsv ttf txt wasm wav webm webp whl woff \
    woff2 xls xlsx zip";

pub fn fold(all: &mut [Seen]) {
    let folder =
        |seen: &Seen, depth| (seen.service.clone(), seen.host.clone(), seen.segments.get(..depth).map(<[_]>::to_vec));
    // One that holds files, and folders with further files, is the top of a tree.
    let (mut with_files, mut above_files) = (HashSet::new(), HashSet::new());
    for seen in all.iter().filter(|seen| ends_in_file(seen)) {
        with_files.insert(folder(seen, seen.segments.len() - 1));
        above_files.extend((1..seen.segments.len() - 1).map(|depth| folder(seen, depth)));
    }
    for seen in all {
        let is_asset_folder = |depth: usize| {
            let is_named_so = seen.segments.get(depth - 1).is_some_and(|name| ASSET_FOLDERS.contains(&name.as_str()));
            is_named_so
                && !writes(seen.method)
                && [&with_files, &above_files].iter().any(|it| it.contains(&folder(seen, depth)))
        };
        let is_tree = |depth| {
            ends_in_file(seen) && [&with_files, &above_files].iter().all(|it| it.contains(&folder(seen, depth)))
        };
        if let Some(depth) = (1..seen.segments.len()).find(|depth| is_asset_folder(*depth) || is_tree(*depth)) {
            seen.folded_words.extend(seen.segments.pop().filter(|name| is_file(name)));
            seen.segments.truncate(depth);
            seen.segments.push(REST.to_owned());
        }
        // At the top, a name such as favicon.ico is fixed, and a parameter would take every other path.
        for segment in seen.segments.iter_mut().skip(1).filter(|segment| is_file(segment)) {
            seen.folded_words.push(std::mem::replace(segment, ID.to_owned()));
        }
    }
}

fn ends_in_file(seen: &Seen) -> bool {
    seen.segments.last().is_some_and(|name| is_file(name))
}

fn is_file(segment: &str) -> bool {
    segment
        .rsplit_once('.')
        .is_some_and(|(_, ending)| FILE_ENDINGS.split(' ').any(|it| it.eq_ignore_ascii_case(ending)))
}
