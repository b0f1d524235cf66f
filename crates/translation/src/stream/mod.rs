//! Streams: decoding, putting chunks in order, and the choice between replay and translation.

mod decoder;
mod encoder;
mod last_delta;
mod sequencer;

pub use decoder::StreamDecoder;
pub use encoder::StreamEncoder;
