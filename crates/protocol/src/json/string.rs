//! Finds the end of a JSON string with vector instructions.
//!
//! Nearly all of an agent's request lies inside strings, so this loop sets the cost of a request.

use wide::u8x16;

const LANE: usize = 16;
const BLOCK: usize = 64;
const EVEN_BITS: u64 = 0x5555_5555_5555_5555;

/// Where a string closes.
pub(super) struct StringEnd {
    pub quote: usize,
    pub has_escapes: bool,
}

/// Scans the string whose contents start at `at`. The error is the offset of the offending byte.
#[inline(always)]
pub(super) fn find_end(input: &[u8], at: usize) -> Result<StringEnd, usize> {
    let at = next_special(input, at);
    match input.get(at) {
        Some(b'"') => Ok(StringEnd { quote: at, has_escapes: false }),
        Some(b'\\') => {
            end_among_escapes(input, at).map(|quote| StringEnd { quote, has_escapes: true })
        }
        _ => Err(at),
    }
}

/// The offset of the next byte that a string cannot hold bare, or else the end of `input`.
#[inline(always)]
pub(super) fn next_special(input: &[u8], mut at: usize) -> usize {
    loop {
        let lane = u8x16::from(padded::<LANE>(input, at));
        match (equal(lane, b'"') | equal(lane, b'\\') | control(lane)).to_bitmask() {
            0 => at += LANE,
            special => return at + special.trailing_zeros() as usize,
        }
    }
}

/// Source code has an escape every few words, so this takes them a block at a time, without a
/// branch for each.
fn end_among_escapes(input: &[u8], mut at: usize) -> Result<usize, usize> {
    let mut first_is_escaped = false;
    loop {
        let block = padded::<BLOCK>(input, at);
        let escaped = escaped_bytes(mask(&block, |lane| equal(lane, b'\\')), &mut first_is_escaped);
        let ends = mask(&block, |lane| equal(lane, b'"') | control(lane)) & !escaped;
        let inside = ends.wrapping_sub(1) & !ends;

        let usual = mask(&block, |lane| {
            equal(lane, b'n') | equal(lane, b't') | equal(lane, b'"') | equal(lane, b'\\')
        });
        let mut unusual = escaped & inside & !usual;
        while unusual != 0 {
            let escape = at + unusual.trailing_zeros() as usize;
            if !is_escape(input.get(escape..).unwrap_or_default()) {
                return Err(escape);
            }
            unusual &= unusual - 1;
        }

        if ends != 0 {
            let end = at + ends.trailing_zeros() as usize;
            return if input.get(end) == Some(&b'"') { Ok(end) } else { Err(end) };
        }
        at += BLOCK;
    }
}

/// The bytes that follow an odd run of backslashes. Adding a run's first bit carries through the
/// run, which tells runs that start on an odd bit from those that start on an even one.
fn escaped_bytes(backslashes: u64, first_is_escaped: &mut bool) -> u64 {
    let carried = u64::from(*first_is_escaped);
    let backslashes = backslashes & !carried;
    let after_backslash = backslashes << 1 | carried;
    let odd_starts = backslashes & !EVEN_BITS & !after_backslash;
    let (even_runs, overflow) = odd_starts.overflowing_add(backslashes);
    *first_is_escaped = overflow;
    (EVEN_BITS ^ even_runs << 1) & after_backslash
}

fn is_escape(after_backslash: &[u8]) -> bool {
    match after_backslash {
        [b'u', a, b, c, d, ..] => {
            [a, b, c, d].iter().fold(true, |all, &&digit| all & HEX[usize::from(digit)])
        }
        [b'r' | b'/' | b'b' | b'f', ..] => true,
        _ => false,
    }
}

const HEX: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < table.len() {
        table[byte] = (byte as u8).is_ascii_hexdigit();
        byte += 1;
    }
    table
};

/// Past the end of the input come zeros, which no string may hold, so every loop stops there.
#[inline(always)]
fn padded<const N: usize>(input: &[u8], at: usize) -> [u8; N] {
    let rest = input.get(at..).unwrap_or_default();
    rest.first_chunk().copied().unwrap_or_else(|| {
        let mut bytes = [0; N];
        bytes[..rest.len()].copy_from_slice(rest);
        bytes
    })
}

#[inline(always)]
fn mask(block: &[u8; BLOCK], test: impl Fn(u8x16) -> u8x16) -> u64 {
    let lanes = block.as_chunks::<LANE>().0.iter().enumerate();
    lanes.fold(0, |bits, (n, lane)| {
        bits | u64::from(test(u8x16::from(*lane)).to_bitmask()) << (n * LANE)
    })
}

#[inline(always)]
fn equal(lane: u8x16, byte: u8) -> u8x16 {
    lane.simd_eq(u8x16::splat(byte))
}

#[inline(always)]
fn control(lane: u8x16) -> u8x16 {
    lane.min(u8x16::splat(0x1f)).simd_eq(lane)
}
