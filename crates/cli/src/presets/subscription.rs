//! Which of the models that flags name get the login of a Claude subscription.

use anyhow::{bail, ensure};

use super::target::Target;

/// The preset whose models a subscription pays for.
pub(super) const PROVIDER: &str = "anthropic";

/// Gives the login to Anthropic's models among `targets`. Other providers speak Anthropic's format
/// too, and are named `anthropic/MODEL` with an address, so the login goes to one address alone.
pub(super) fn give_login(targets: &mut [Target<'_>]) -> anyhow::Result<()> {
    let mut named: Vec<_> =
        targets.iter_mut().filter(|it| it.name.preset.name == PROVIDER).collect();
    let Some(first) = named.first() else {
        bail!("`--subscription` pays for Anthropic's models, so name one as `{PROVIDER}/MODEL`");
    };
    let own_address = first.name.preset.base_url(None);
    let is_own = |target: &Target<'_>| {
        target.base_url.strip_prefix(&own_address).is_some_and(|path| matches!(path, "" | "/v1"))
    };
    if named.iter().any(|it| is_own(it)) {
        named.retain(|it| is_own(it));
    } else {
        ensure!(
            named.iter().all(|it| it.base_url == first.base_url),
            "`--subscription` sends your login to one address, and the `{PROVIDER}/` models have several. \
             Write a config file with `init`, and give one client `forward_auth` and `subscription`"
        );
    }
    for target in named {
        target.takes_login = true;
    }
    Ok(())
}
