//! The engine's methods for the endpoints that count a prompt's tokens.

use bytes::Bytes;
use switchyard_protocol::json::{Document, Writer};
use switchyard_protocol::{FormatId, LlmError, LlmRequest};

use super::{TranslationEngine, lacks};
use crate::format_traits::{CountedBody, Counting};
use crate::formats::errors;
use crate::{EncodedRequest, Rules, Target, outgoing};

impl TranslationEngine {
    /// Writes `request` for the endpoint that counts its tokens.
    pub fn encode_count_request(
        &self,
        request: &LlmRequest,
        target: &Target,
    ) -> Result<EncodedRequest, LlmError> {
        let counting = self.counting(&target.format)?;
        let mut encoded = self.encode_request(request, target)?;
        let is_own =
            request.preservation.source() == Some(&target.format) && !target.profile.is_known();
        let is_own = is_own && target.extra_body.is_empty();
        if let Some(write) = counting.write_request {
            let rules = target.rules(target.translates(request));
            let written = write(&CountedBody {
                body: outgoing::parse(&encoded.body)?.root(),
                model: target.model.as_ref().or(request.model.as_ref()).map_or("", String::as_str),
                rules: rules.as_deref().unwrap_or(Rules::anything()),
                is_callers_own: is_own && request.untouched_body().is_some(),
            });
            encoded.body = written.unwrap_or(encoded.body);
        } else if !is_own {
            encoded.body = outgoing::keep_members(&encoded.body, counting.members)?;
        }
        Ok(encoded)
    }

    /// Reads a provider's token count.
    pub fn decode_count(&self, format: &FormatId, body: Bytes) -> Result<u64, LlmError> {
        let total = self.counting(format)?.total;
        Document::parse(body)
            .and_then(|body| body.root().required(total))
            .map_err(errors::unreadable)
    }

    /// Writes a token count for the caller.
    pub fn encode_count(&self, format: &FormatId, tokens: u64) -> Result<Bytes, LlmError> {
        let counting = self.counting(format)?;
        let body = Writer::object(64, |out| {
            counting.constants.iter().for_each(|(name, value)| out.member(name, value));
            out.member(counting.total, tokens);
        });
        Ok(body.into_bytes())
    }

    fn counting(&self, format: &FormatId) -> Result<&'static Counting, LlmError> {
        self.codec(format)?
            .traits()
            .count
            .as_ref()
            .ok_or_else(|| lacks(format, "way to count tokens"))
    }
}
