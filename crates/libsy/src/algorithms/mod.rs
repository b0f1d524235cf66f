//! The built-in algorithms. Each is written against the public API alone.

mod passthrough;

pub use passthrough::Passthrough;
