//! The text in which state travels through a field that a caller keeps for its provider.
//!
//! It is a mark, a version, a full stop, and then JSON in unpadded base64url, as in `swy1.e30`.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::Serialize;
use serde::de::DeserializeOwned;
use switchyard_protocol::Text;

const VERSION_1: &str = "1.";

/// One kind of such text, known by its mark.
pub(crate) struct Wrapper {
    pub mark: &'static str,
}

impl Wrapper {
    /// Whether `text` is of this kind, in any version. A provider's own base64 holds no full stop.
    #[inline]
    pub(crate) fn is_kind_of(&self, text: &Text) -> bool {
        let after_mark = text.escaped().strip_prefix(self.mark.as_bytes()).unwrap_or_default();
        let digits = after_mark.iter().take_while(|byte| byte.is_ascii_digit()).count();
        digits > 0 && after_mark.get(digits) == Some(&b'.')
    }

    /// The contents, unless `text` is damaged or from a later version.
    pub(crate) fn open<T: DeserializeOwned>(&self, text: &Text) -> Option<T> {
        let after_mark = text.escaped().strip_prefix(self.mark.as_bytes())?;
        let encoded = after_mark.strip_prefix(VERSION_1.as_bytes())?;
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(encoded).ok()?).ok()
    }

    pub(crate) fn seal(&self, contents: &impl Serialize) -> Text {
        let mut sealed = [self.mark, VERSION_1].concat();
        let json = serde_json::to_vec(contents).unwrap_or_default();
        BASE64_URL_SAFE_NO_PAD.encode_string(json, &mut sealed);
        sealed.into()
    }
}
