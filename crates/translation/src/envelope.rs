//! The wrapper in which a provider's signed reasoning travels through a caller's history.
//!
//! An envelope is `swy1.` and then JSON in unpadded base64url. It is neither secret nor trusted:
//! all that it can do is choose whether its own contents are sent.

use serde::{Deserialize, Serialize};
use switchyard_protocol::{Block, FormatId, ProviderExtensions, Signature, Text};

use crate::wrapper::Wrapper;

const WRAPPER: Wrapper = Wrapper { mark: "swy" };
const MAX_BYTES: usize = 16 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Envelope {
    pub origin: String,
    pub format: FormatId,
    /// The provider rejected the reasoning before this one, which must stay out from now on.
    #[serde(default, skip_serializing_if = "is_off")]
    pub reset: bool,
    /// The caller holds the provider's own block, and only its signature was wrapped.
    #[serde(default, skip_serializing_if = "is_off")]
    pub in_place: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature: Option<Text>,
    #[serde(default, skip_serializing_if = "is_off")]
    pub redacted: bool,
    /// The text that was signed. Unsigned text is taken from the caller's copy, if it keeps one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item_id: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extensions: Option<ProviderExtensions>,
    /// The phase of the text that follows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<SignedCall>,
    /// Where the reasoning stood, for a caller whose format forgets the order of a turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
}

/// A signature that belongs on a tool call.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SignedCall {
    pub id: Text,
    pub signature: Text,
}

/// How much of a turn came before a block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Position {
    pub text_bytes: usize,
    pub calls: usize,
}

fn is_off(flag: &bool) -> bool {
    !flag
}

impl Envelope {
    pub(crate) fn new(origin: &str, format: &FormatId) -> Self {
        Self {
            origin: origin.to_owned(),
            format: format.clone(),
            reset: false,
            in_place: false,
            signature: None,
            redacted: false,
            text: None,
            item_id: None,
            extensions: None,
            phase: None,
            call: None,
            position: None,
        }
    }

    /// Whether `signature` is an envelope of any version.
    pub(crate) fn wraps(signature: &Text) -> bool {
        WRAPPER.is_kind_of(signature)
    }

    /// The contents, unless the envelope is damaged, too large or from a later version.
    pub(crate) fn open(signature: &Text) -> Option<Self> {
        if signature.escaped().len() > MAX_BYTES {
            return None;
        }
        WRAPPER.open(signature)
    }

    pub(crate) fn seal(&self) -> Text {
        WRAPPER.seal(self)
    }

    /// Whether it holds anything that the caller's plain text does not.
    pub(crate) fn holds_state(&self) -> bool {
        self.reset || self.signature.is_some() || self.phase.is_some() || self.call.is_some()
    }
}

/// A reasoning block that is there only to hold `signature`.
pub(crate) fn carrier(signature: Signature) -> Block {
    let mut block = Block::reasoning(Text::default());
    block.signature = Some(Box::new(signature));
    block
}
