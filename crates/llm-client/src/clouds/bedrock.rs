//! Amazon Bedrock.

use http::{HeaderMap, header};
use percent_encoding::utf8_percent_encode;
use switchyard_libsy::async_trait;
use switchyard_protocol::json::Writer;
use switchyard_protocol::{ErrorKind, LlmError, RawJson};
use switchyard_translation::Operation;

use super::credentials::{self, AwsSigner};
use super::event_stream::{self, EventStream, status_of_exception};
use super::replies::without_foreign_body;
use super::settings::{self, CONVERSE, SEGMENT};
use crate::headers::{self, BETAS, betas};
use crate::platform::{Platform, PlatformCall, UnsignedRequest};
use crate::transport::Unframer;
use crate::{ClientConfig, SettingError};

/// Every Claude takes this version, and only the newer ones take the versions of Anthropic's SDKs.
const INVOKE_VERSION: &str = "bedrock-2023-05-31";

pub(super) struct Bedrock {
    api: Api,
    signer: Option<AwsSigner>,
}

#[derive(Clone, Copy, PartialEq)]
enum Api {
    /// Messages with a few changes, and streams in AWS's framing.
    InvokeModel,
    Converse,
    /// Anthropic's or OpenAI's API as its maker serves it.
    Unchanged,
}

impl Bedrock {
    pub(super) fn new(
        config: &mut ClientConfig,
        needs_credentials: bool,
    ) -> Result<Self, SettingError> {
        let region = settings::region(config, "us-east-1")?;
        let is_mantle = config.base_url.to_ascii_lowercase().contains("bedrock-mantle.");
        let (api, usual_path) = match config.format.as_str() {
            "anthropic_messages" if is_mantle => (Api::Unchanged, "/anthropic"),
            "anthropic_messages" => (Api::InvokeModel, ""),
            CONVERSE => (Api::Converse, ""),
            "openai_chat" | "openai_responses" => (Api::Unchanged, "/openai/v1"),
            _ => {
                let formats =
                    "`anthropic_messages`, `bedrock_converse`, `openai_chat` or `openai_responses`";
                return Err(settings::unspoken_format("Bedrock", formats));
            }
        };
        let origin = format!("https://bedrock-runtime.{region}.amazonaws.com");
        let path = settings::complete_address(config, &origin, usual_path)?.base_path;
        let is_anthropics =
            path.trim_end_matches("/messages").trim_end_matches("/v1").ends_with("/anthropic");
        let api = if api == Api::InvokeModel && is_anthropics { Api::Unchanged } else { api };

        if config.aws_profile.is_some() && !needs_credentials {
            let problem = "is not used beside `api_key_env` or `forward_auth`, so remove one";
            return Err(SettingError::new("aws_profile", problem));
        }
        let service = if is_mantle { "bedrock-mantle" } else { "bedrock" };
        let signer = needs_credentials.then(|| AwsSigner::new(config, region, service));
        Ok(Self { api, signer: signer.transpose()? })
    }
}

#[async_trait]
impl Platform for Bedrock {
    fn path(&self, call: &PlatformCall<'_>) -> Option<String> {
        let action = match (self.api, call.operation, call.stream) {
            (Api::Unchanged, ..) => return call.usual_path.map(str::to_owned),
            (Api::InvokeModel, Operation::Answer, false) => "invoke",
            (Api::InvokeModel, Operation::Answer, true) => "invoke-with-response-stream",
            (Api::Converse, Operation::Embed, _) => "invoke",
            (Api::Converse, Operation::Answer, false) => "converse",
            (Api::Converse, Operation::Answer, true) => "converse-stream",
            // Bedrock counts no tokens for an inference profile, which most models need.
            _ => return None,
        };
        Some(model_path(call, action))
    }

    fn patch(
        &self,
        call: &PlatformCall<'_>,
        headers: &mut HeaderMap,
    ) -> Vec<(&'static str, Option<RawJson>)> {
        if self.api != Api::InvokeModel || call.operation != Operation::Answer {
            return Vec::new();
        }
        let mut patches = vec![
            ("model", None),
            ("stream", None),
            ("anthropic_version", Some(Writer::value(INVOKE_VERSION))),
        ];
        let betas: Vec<_> = betas(headers).collect();
        if !betas.is_empty() {
            patches.push(("anthropic_beta", Some(Writer::value(&betas[..]))));
        }
        headers.remove(BETAS);
        headers.remove("anthropic-version");
        patches
    }

    async fn authorize(&self, request: &mut UnsignedRequest<'_>) -> Result<(), LlmError> {
        match (&self.signer, request.key) {
            (Some(signer), _) => signer.sign(request).await,
            (None, Some(key)) => credentials::add_bearer(request.headers, key),
            (None, None) => Ok(()),
        }
    }

    fn unframer(&self, headers: &HeaderMap, max_frame_bytes: usize) -> Option<Box<dyn Unframer>> {
        let kind = headers.get(header::CONTENT_TYPE)?.as_bytes();
        let is_framed = kind.starts_with(event_stream::CONTENT_TYPE.as_bytes());
        is_framed.then(|| Box::new(EventStream::new(max_frame_bytes)) as _)
    }

    fn read_error(&self, error: LlmError, headers: &HeaderMap) -> LlmError {
        let error = without_foreign_body(error);
        let exception = headers::text(headers, "x-amzn-errortype").unwrap_or_default();
        let exception = exception.split(':').next().unwrap_or_default();
        if let (Some(signer), "ExpiredTokenException") = (&self.signer, exception) {
            // A tool may have written newer credentials to the profile, so a retry reads it again.
            signer.forget();
            return error.with_should_retry(true);
        }
        match status_of_exception(exception).unwrap_or(error.status()) {
            429 if error.message().contains("per day") => {
                error.with_kind(ErrorKind::OutOfCredit).with_status(429)
            }
            429 => error.with_kind(ErrorKind::RateLimited),
            // The model failed, which a caller would take for its own fault under this status.
            _ if error.status() == 424 => error.with_kind(ErrorKind::Provider),
            _ => error,
        }
    }
}

/// The path of `action` for the call's model. An ARN has slashes, and is still one segment.
fn model_path(call: &PlatformCall<'_>, action: &str) -> String {
    format!("{}/model/{}/{action}", call.base_path, utf8_percent_encode(call.model, SEGMENT))
}
