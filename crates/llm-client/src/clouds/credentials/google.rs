//! Google's default credentials, from Google's own library.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use google_cloud_auth::credentials::{Builder, CacheableResource, Credentials};
use http::{Extensions, HeaderMap};
use switchyard_protocol::LlmError;

use super::renewal::{Issued, Renewing, Wait};
use super::{failure, variable};
use crate::transport::describe;
use crate::{ClientConfig, SettingError};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const SOURCES: &str = "the file in `GOOGLE_APPLICATION_CREDENTIALS`, the login of `gcloud auth application-default login` or the metadata service";
/// The library renews tokens by itself. Its file is read again this often, as it may be replaced.
const REREAD_PERIOD: Duration = Duration::from_secs(3600);

pub(in crate::clouds) struct GoogleTokens {
    source: Renewing<Credentials>,
    wait: Wait,
}

impl GoogleTokens {
    pub(in crate::clouds) fn new(config: &ClientConfig) -> Result<Self, SettingError> {
        let wait = Wait::new(config, SOURCES);
        let source = Renewing::new(wait, || async {
            let found = tokio::task::spawn_blocking(find_source).await;
            let credentials = found.unwrap_or_else(|panic| Err(panic.to_string()));
            let credentials = credentials.map_err(|cause| explain(&cause))?;
            // With a token at hand it takes the place of the old source, and no call waits for that.
            token_headers(&credentials).await?;
            Ok(Issued { credentials, expires_at: SystemTime::now() + REREAD_PERIOD })
        });
        Ok(Self { source, wait })
    }

    pub(in crate::clouds) async fn add_to(&self, headers: &mut HeaderMap) -> Result<(), LlmError> {
        let token = async { token_headers(&self.source.current().await?).await.map_err(failure) };
        // The library never tries again after a refusal, and waits for an issuer without end.
        headers.extend(self.wait.limit(token).await.flatten().inspect_err(|_| self.forget())?);
        Ok(())
    }

    pub(in crate::clouds) fn forget(&self) {
        self.source.forget();
    }
}

async fn token_headers(source: &Credentials) -> Result<HeaderMap, String> {
    match source.headers(Extensions::new()).await {
        Ok(CacheableResource::New { data, .. }) => Ok(data),
        // Only a request that names an earlier token can be told that nothing has changed.
        Ok(CacheableResource::NotModified) => Err(explain("the library gave no token")),
        Err(cause) => Err(explain(&describe(&cause))),
    }
}

fn explain(cause: &str) -> String {
    format!("{cause}. Google's sources are, in order, {SOURCES}")
}

fn find_source() -> Result<Credentials, String> {
    // Google's other libraries honour this variable, and this one does not.
    let is_metadata_off =
        variable("NO_GCE_CHECK").is_some_and(|it| it.eq_ignore_ascii_case("true"));
    if is_metadata_off && !has_file() {
        return Err("there is no file of credentials, and `NO_GCE_CHECK` is set".to_owned());
    }
    // The library signs and connects with the process's provider. One that a host has set stays.
    let _ = Arc::unwrap_or_clone(switchyard_tls::crypto()).install_default();
    Builder::default().with_scopes([SCOPE]).build().map_err(|cause| describe(&cause))
}

/// Whether the library will read a file, and so leave the metadata service alone.
fn has_file() -> bool {
    let (home, folder) = if cfg!(windows) { ("APPDATA", "") } else { ("HOME", ".config") };
    let login = |home: std::ffi::OsString| {
        Path::new(&home).join(folder).join("gcloud/application_default_credentials.json")
    };
    std::env::var_os("GOOGLE_APPLICATION_CREDENTIALS").is_some()
        || std::env::var_os(home).is_some_and(|home| login(home).exists())
}
