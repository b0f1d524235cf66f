//! What a screen asks for, and who asks.

use std::collections::HashMap;
use std::str::FromStr;

use http::Uri;
use switchyard_ledger::Scope;
use switchyard_protocol::{ErrorKind, LlmError};

use crate::endpoints::table::DASHBOARD_DATA;
use crate::errors::invalid_query;

pub(super) struct Question {
    pub(super) name: String,
    parameters: HashMap<String, String>,
    /// The name of the reader's key, unless the reader may see everything.
    own_key: Option<String>,
}

impl Question {
    pub(super) fn new(uri: &Uri, own_key: Option<String>) -> Self {
        let name = uri.path().strip_prefix(DASHBOARD_DATA).unwrap_or_default().to_owned();
        let query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        Self { name, parameters: query.into_owned().collect(), own_key }
    }

    pub(super) fn sees_everything(&self) -> bool {
        self.own_key.is_none()
    }

    pub(super) fn check_admin(&self) -> Result<(), LlmError> {
        if self.sees_everything() {
            return Ok(());
        }
        Err(LlmError::new(ErrorKind::Permission, "this screen needs an admin's key"))
    }

    /// The key whose calls are meant. Only an admin can name another's, or leave it out.
    pub(super) fn key(&self) -> Option<&str> {
        self.own_key.as_deref().or(self.text("key"))
    }

    pub(super) fn scope(&self) -> Result<Scope, LlmError> {
        Ok(Scope { since_ms: self.required("since")?, key: self.key().map(str::to_owned) })
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }

    pub(super) fn optional<T: FromStr>(&self, name: &str) -> Result<Option<T>, LlmError> {
        self.text(name).map(|text| text.parse().map_err(|_| invalid(name))).transpose()
    }

    pub(super) fn required<T: FromStr>(&self, name: &str) -> Result<T, LlmError> {
        self.optional(name)?.ok_or_else(|| invalid(name))
    }

    /// Values with commas between them.
    pub(super) fn list<T: FromStr>(&self, name: &str) -> Result<Vec<T>, LlmError> {
        let values = self.text(name).unwrap_or_default().split(',');
        values.map(|text| text.parse().map_err(|_| invalid(name))).collect()
    }
}

fn invalid(name: &str) -> LlmError {
    invalid_query(format!("the query needs a valid `{name}`"))
}
