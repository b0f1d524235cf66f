//! The scanner accepts what `serde_json` accepts, and reads the same value.

#![no_main]

#[path = "../../crates/protocol/tests/protocol/reference.rs"]
mod reference;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| reference::assert_agrees(bytes));
