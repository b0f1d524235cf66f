//! The translation crate, through its public interface.

mod bounds;
mod chains;
mod conversations;
mod converse;
mod deltas;
mod errors;
mod features;
mod gateway;
mod gemini;
mod habits;
mod memory;
mod profiles;
mod providers;
mod replies;
mod requests;
mod round_trips;
mod streams;
mod target_rules;
