//! The labels that tell a metric's series apart.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::hash::{Hash, Hasher};

use prometheus_client::encoding::{EncodeLabel, EncodeLabelValue, LabelEncoder, LabelValueEncoder};

pub(super) type Labels<const N: usize> = [Label; N];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Label {
    name: &'static str,
    value: Cow<'static, str>,
}

pub(super) fn label(name: &'static str, value: &str) -> Label {
    Label { name, value: value.to_owned().into() }
}

pub(super) fn fixed(name: &'static str, value: &'static str) -> Label {
    Label { name, value: value.into() }
}

/// All series of a metric have the same names, and a request looks up more than a dozen series.
impl Hash for Label {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(self.value.as_bytes());
    }
}

impl EncodeLabel for Label {
    fn encode(&self, encoder: LabelEncoder<'_>) -> fmt::Result {
        (self.name, Escaped(&self.value)).encode(encoder)
    }
}

/// The library writes a value as it is.
struct Escaped<'a>(&'a str);

impl EncodeLabelValue for Escaped<'_> {
    fn encode(&self, encoder: &mut LabelValueEncoder<'_>) -> fmt::Result {
        encoder.write_str(&self.0.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
    }
}
