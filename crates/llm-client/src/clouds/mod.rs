//! The built-in platforms: Amazon Bedrock, Google's Vertex AI and Microsoft's Azure.

mod azure;
mod bedrock;
mod credentials;
mod event_stream;
mod replies;
mod settings;
mod vertex;

use std::sync::Arc;

use crate::platform::Platform;
use crate::{ClientConfig, SettingError};

/// The platform that `config` names, if it names one. What the platform implies, such as the
/// address and the profile, is filled into `config`. Nothing is contacted.
pub(crate) fn resolve(
    config: &mut ClientConfig,
    has_key: bool,
) -> Result<Option<Arc<dyn Platform>>, SettingError> {
    settings::check_owners(config)?;
    let Some(name) = config.platform.clone() else { return Ok(None) };
    let needs_credentials = !has_key && !config.forward_auth;
    let platform: Arc<dyn Platform> = match name.as_str() {
        "azure" => Arc::new(azure::Azure::new(config, needs_credentials)?),
        "bedrock" => Arc::new(bedrock::Bedrock::new(config, needs_credentials)?),
        "vertex" => Arc::new(vertex::Vertex::new(config, needs_credentials)?),
        _ => {
            let problem = "must be `azure`, `bedrock` or `vertex`; for a platform of your own, use `Provider::with_platform`";
            return Err(SettingError::new("platform", problem));
        }
    };
    config.profile.get_or_insert(name);
    Ok(Some(platform))
}
