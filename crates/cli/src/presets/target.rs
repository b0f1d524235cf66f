//! A model that flags name, with all that they say of it.

use std::num::NonZeroU64;

use switchyard_protocol::WireFormat;

use super::ModelName;
use super::clouds::CloudKeys;
use super::role::Role;

pub(super) struct Target<'a> {
    /// The first flag that named it, which gives it its name in the file.
    pub(super) role: Role,
    /// Later flags that named the same model.
    pub(super) more_roles: Vec<Role>,
    pub(super) name: &'a ModelName,
    pub(super) format: WireFormat,
    pub(super) base_url: String,
    /// The whole of its client, if it is on a cloud.
    pub(super) cloud: Option<CloudKeys>,
    pub(super) price: Option<&'a Price>,
    pub(super) context_window: Option<NonZeroU64>,
    /// Whether it gets the caller's subscription login, in place of an API key.
    pub(super) takes_login: bool,
}

impl Target<'_> {
    pub(super) fn has_role(&self, role: Role) -> bool {
        self.role == role || self.more_roles.contains(&role)
    }
}

/// Dollars a million tokens, for the first few of [`Self::PARTS`].
#[derive(Clone)]
pub(super) struct Price(pub(super) Vec<f64>);

impl Price {
    pub(super) const PARTS: [&str; 4] = ["input", "output", "cached_input", "cache_write"];
}

/// The line of a config file that states a window, or shows how to.
pub(super) fn window_line(tokens: Option<NonZeroU64>) -> String {
    match tokens {
        Some(tokens) => format!("context_window = {tokens}"),
        None => "# context_window = 131072".to_owned(),
    }
}
