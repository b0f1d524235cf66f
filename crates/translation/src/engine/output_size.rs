//! How much output a request asks for, which a host with budgets has to know and to limit.

use switchyard_protocol::{LlmRequest, ProviderExtensions};

use crate::{Target, TranslationEngine};

impl TranslationEngine {
    /// How many replies `request` asks for.
    #[doc(hidden)]
    pub fn reply_count(&self, request: &LlmRequest) -> u64 {
        self.source_codec(request).map_or(1, |codec| codec.reply_count(request))
    }

    /// How many replies `target` is asked for, since its `extra_body` may ask for more.
    #[doc(hidden)]
    pub fn reply_count_at(&self, request: &LlmRequest, target: &Target) -> u64 {
        let asked = self.reply_count(request);
        if target.extra_body.is_empty() {
            return asked;
        }
        let mut added = ProviderExtensions::new(target.format.clone());
        for (name, value) in &target.extra_body {
            added.insert(name, value.clone());
        }
        let added = LlmRequest { extensions: Some(added), ..LlmRequest::default() };
        asked.max(self.codec(&target.format).map_or(1, |codec| codec.reply_count(&added)))
    }

    /// The largest output limit that a server could read in `request`, which may give two.
    #[doc(hidden)]
    pub fn largest_output_limit(&self, request: &LlmRequest) -> Option<u64> {
        match self.source_codec(request) {
            Some(codec) => codec.largest_output_limit(request),
            None => request.output.max_tokens,
        }
    }

    /// Sets the output limit of `request`, however its format spells that.
    #[doc(hidden)]
    pub fn limit_output(&self, request: &mut LlmRequest, tokens: u64) {
        match self.source_codec(request) {
            Some(codec) => codec.limit_output(request, tokens),
            None => request.limit_output(tokens),
        }
    }
}
