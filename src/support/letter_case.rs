//! Text as a router sees it that ignores letter case.

use std::borrow::Cow;

const DOT_ABOVE: char = '\u{307}';

/// Two texts fold alike if any common comparison takes them for equal, whether it raises letters, lowers them or
/// folds them as Unicode does. So `ſ` is `s`, the Kelvin sign is `k`, `ß` is `ss`, and `ı` and `İ` are `i`.
pub fn fold(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        let has_capitals = text.bytes().any(|byte| byte.is_ascii_uppercase());
        return if has_capitals { text.to_ascii_lowercase().into() } else { text.into() };
    }
    let mut folded = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_ascii() {
            folded.push(letter.to_ascii_lowercase());
            continue;
        }
        for plain in letter.to_lowercase().flat_map(char::to_uppercase).flat_map(char::to_lowercase) {
            if plain != DOT_ABOVE || !folded.ends_with('i') {
                folded.push(plain);
            }
        }
    }
    folded.into()
}
