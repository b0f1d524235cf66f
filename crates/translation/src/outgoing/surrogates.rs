//! Mends the halves of characters that agents leave when they cut a text, for servers that refuse them.

use std::sync::LazyLock;

use bytes::Bytes;
use memchr::memmem::Finder;
use switchyard_protocol::json::Rope;

/// The length of `\uXXXX`.
const UNIT: usize = 6;

/// Replaces each half of a surrogate pair that stands alone by U+FFFD.
pub(super) fn mend_surrogates(body: Rope) -> Rope {
    if body.pieces().flat_map(lone_surrogates).next().is_none() {
        return body;
    }
    let body = body.to_bytes();
    let mut mended = body.to_vec();
    lone_surrogates(&body).for_each(|at| mended[at..at + UNIT].copy_from_slice(br"\ufffd"));
    Bytes::from(mended).into()
}

fn lone_surrogates(json: &[u8]) -> impl Iterator<Item = usize> {
    static STARTS: LazyLock<[Finder<'_>; 2]> =
        LazyLock::new(|| [br"\ud", br"\uD"].map(Finder::new));
    #[derive(PartialEq)]
    enum Half {
        First,
        Second,
    }

    let half = move |at: usize| match json.get(at..at + 4)? {
        [b'\\', b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B'] => Some(Half::First),
        [b'\\', b'u', b'd' | b'D', b'c'..=b'f' | b'C'..=b'F'] => Some(Half::Second),
        _ => None,
    };
    let is_escape = move |at: usize| {
        json[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 0
    };
    let is_alone = move |at: &usize| match half(*at) {
        Some(Half::First) => half(at + UNIT) != Some(Half::Second),
        Some(Half::Second) => {
            !at.checked_sub(UNIT).is_some_and(|at| half(at) == Some(Half::First) && is_escape(at))
        }
        None => false,
    };
    let candidates = STARTS.iter().flat_map(move |start| start.find_iter(json));
    candidates.filter(is_alone).filter(move |at| is_escape(*at))
}
