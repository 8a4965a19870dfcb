//! What a mistyped name may have meant.

use unicode_normalization::UnicodeNormalization as _;

/// The one of `known` that is nearest to `given`, if any is near: the same but for a slip or two,
/// letter case, an `@` or the folders in front.
pub fn nearest<'a>(given: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    const SLIPS: usize = 2;
    let plain = |name: &str| fold(name.trim().trim_start_matches('@')).replace('\\', "/");
    let ends_in =
        |long: &str, short: &str| long.strip_suffix(short).is_some_and(|it| it.ends_with('/'));
    let given = plain(given);
    let distance = |name: &'a str| {
        let folded = plain(name);
        if ends_in(&folded, &given) || ends_in(&given, &folded) {
            return Some((1, name));
        }
        let is_near = folded.len().abs_diff(given.len()) <= SLIPS && given.len() <= 256;
        let slips = is_near.then(|| strsim::osa_distance(&folded, &given))?;
        (slips <= SLIPS.min(given.len() / 3)).then_some((slips, name))
    };
    known.filter_map(distance).min().map(|(_, name)| name)
}

/// Text as a search compares it.
pub fn fold(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.to_lowercase().nfc().collect() }
}
