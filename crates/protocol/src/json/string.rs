//! Finds the end of a JSON string with vector instructions.
//!
//! Nearly all of an agent's request lies inside strings, so these loops set the cost of a request.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, mask8x64, u8x16, u8x64};

const LANE: usize = 16;
const BLOCK: usize = 64;
const EVEN_BITS: u64 = 0x5555_5555_5555_5555;

/// The offset of the next byte that a string cannot hold bare, or else the end of `input`.
pub(super) fn next_special(input: &[u8]) -> usize {
    // To pad a short text for a vector takes longer than to look at each byte.
    if input.len() < LANE {
        return input.iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..=0x1f)).count();
    }
    (0..).step_by(2 * LANE).find_map(|at| near_special(input, at)).unwrap_or(input.len())
}

/// The same, if it lies within a few words of `at`.
///
/// Most strings are names, for which it does not pay to ask what the processor can do.
#[inline(always)]
pub(super) fn near_special(input: &[u8], at: usize) -> Option<usize> {
    let in_lane = |at: usize| {
        let specials = match input.get(at..at + LANE) {
            Some(lane) => specials(lane),
            None => last_specials(input, at),
        };
        (specials != 0).then(|| at + specials.trailing_zeros() as usize)
    };
    in_lane(at).or_else(|| in_lane(at + LANE))
}

#[inline(always)]
fn specials(lane: &[u8]) -> u64 {
    dispatch!(Level::baseline(), simd => {
        let lane = u8x16::from_slice(simd, lane);
        (lane.simd_eq(b'"') | lane.simd_eq(b'\\') | lane.simd_le(0x1f)).to_bitmask()
    })
}

/// As if a special byte followed the input.
#[inline(always)]
fn last_specials(input: &[u8], at: usize) -> u64 {
    match input.last_chunk::<LANE>() {
        Some(lane) => (specials(lane) | 1 << LANE) >> (at + LANE - input.len()),
        None => specials(&padded::<LANE>(input, at)),
    }
}

/// The closing quote of the string that opens at `opening`. The error is the offending byte.
///
/// Sets `has_rare_escapes` if the string holds one such as `\u00e9` or `\/`.
#[inline(never)]
pub(super) fn closing_quote(
    input: &[u8],
    opening: usize,
    has_rare_escapes: &mut bool,
) -> Result<usize, usize> {
    dispatch!(Level::new(), simd => among_blocks(simd, input, opening + 1, has_rare_escapes))
}

/// Source code has an escape every few words, so this takes them a block at a time, without a
/// branch for each.
#[inline(always)]
fn among_blocks<S: Simd>(
    simd: S,
    input: &[u8],
    mut at: usize,
    has_rare_escapes: &mut bool,
) -> Result<usize, usize> {
    let mut first_is_escaped = false;
    loop {
        if first_is_escaped == (input[at - 1] == b'\\') {
            at = skim(simd, input, at);
            first_is_escaped = input[at - 1] == b'\\';
        }
        let block = u8x64::load_array(simd, padded(input, at));
        let (quote, backslash) = (block.simd_eq(b'"'), block.simd_eq(b'\\'));
        let escaped = escaped_bytes(backslash.to_bitmask(), &mut first_is_escaped);
        let ends = (quote | block.simd_le(0x1f)).to_bitmask() & !escaped;
        let inside = ends.wrapping_sub(1) & !ends;

        let mut unusual = escaped & inside & !(quote | backslash | white(block)).to_bitmask();
        if unusual != 0 {
            *has_rare_escapes |= unusual & !block.simd_eq(b'r').to_bitmask() != 0;
            unusual &= !code_units(block);
        }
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

/// Passes over blocks whose only escapes are `\n`, `\t` and `\"`. With no `\\` among them, a byte
/// is escaped just if a backslash comes before it, which takes half the work to tell.
#[inline(always)]
fn skim<S: Simd>(simd: S, input: &[u8], at: usize) -> usize {
    let blocks = |from: usize| input[from..].as_chunks::<BLOCK>().0.iter();
    let mut skimmed = at;
    for (block, before) in blocks(at).zip(blocks(at - 1)) {
        let block = u8x64::load_array_ref(simd, block);
        let escaped = u8x64::load_array_ref(simd, before).simd_eq(b'\\');
        if (((escaped & !white(block)) ^ block.simd_eq(b'"')) | block.simd_le(0x1f)).any_true() {
            break;
        }
        skimmed += BLOCK;
    }
    skimmed
}

/// The letters that stand for a line break and a tab.
#[inline(always)]
fn white<S: Simd>(block: u8x64<S>) -> mask8x64<S> {
    block.simd_eq(b'n') | block.simd_eq(b't')
}

/// Each `u` that four hexadecimal digits follow within the block.
#[inline(always)]
fn code_units<S: Simd>(block: u8x64<S>) -> u64 {
    let hex = ((block - b'0').simd_le(9) | ((block | 0x20) - b'a').simd_le(5)).to_bitmask();
    block.simd_eq(b'u').to_bitmask() & hex >> 1 & hex >> 2 & hex >> 3 & hex >> 4
}

/// The bytes that follow an odd run of backslashes. Adding a run's first bit carries through the
/// run, which tells runs that start on an odd bit from those that start on an even one.
#[inline(always)]
fn escaped_bytes(backslashes: u64, first_is_escaped: &mut bool) -> u64 {
    let carried = u64::from(*first_is_escaped);
    let backslashes = backslashes & !carried;
    let after_backslash = backslashes << 1 | carried;
    let odd_starts = backslashes & !EVEN_BITS & !after_backslash;
    let (even_runs, overflow) = odd_starts.overflowing_add(backslashes);
    *first_is_escaped = overflow;
    (EVEN_BITS ^ even_runs << 1) & after_backslash
}

#[inline(always)]
fn is_escape(after_backslash: &[u8]) -> bool {
    match after_backslash {
        [b'u', a, b, c, d, ..] => [a, b, c, d].iter().all(|digit| digit.is_ascii_hexdigit()),
        [b'r' | b'/' | b'b' | b'f', ..] => true,
        _ => false,
    }
}

/// Past the end of the input come zeros, which no string may hold, so every loop stops there.
#[inline(always)]
fn padded<const N: usize>(input: &[u8], at: usize) -> [u8; N] {
    match input.get(at..at + N) {
        Some(bytes) => bytes.try_into().unwrap_or([0; N]),
        None => last_bytes(input, at),
    }
}

#[inline(never)]
fn last_bytes<const N: usize>(input: &[u8], at: usize) -> [u8; N] {
    let (mut bytes, rest) = ([0; N], input.get(at..).unwrap_or_default());
    bytes[..rest.len()].copy_from_slice(rest);
    bytes
}
