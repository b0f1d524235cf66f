//! Converts the `config.yaml` of LiteLLM's proxy.

mod client;
mod deployment;
mod groups;
mod providers;
mod reasons;
mod redis;
mod variables;

pub(super) use self::reasons::reason;

use self::deployment::{Deployment, FileSettings};
use self::groups::Groups;
use self::variables::{Variables, secret};
use super::draft::{Draft, Keys, Section};
use super::parse::Mistake;
use super::tree::Node;

pub(super) fn convert(file: &Node) -> Result<Draft, Mistake> {
    let Some(entries) = file.get("model_list") else {
        let problem = "the file has no `model_list`; models in LiteLLM's database, or in a file that `include` names, are not read";
        return Err(Mistake::new(file.line, problem));
    };
    let mut draft = Draft::default();
    // Where both have a setting, the router's counts.
    let sections = ["router_settings", "litellm_settings"].map(|name| file.get(name));
    let sections: Vec<_> = sections.into_iter().flatten().collect();
    let variables = Variables::of(file);
    let credentials = file.get("credential_list").map_or(&[][..], Node::items).iter();
    let settings = FileSettings {
        variables: &variables,
        client_keys: client::shared_keys(&sections, &variables),
        credentials: credentials
            .filter_map(|entry| Some((entry.get("credential_name")?.text()?, entry)))
            .collect(),
    };

    let mut groups = Groups::default();
    for entry in entries.items() {
        match Deployment::read(entry, &settings, &mut draft) {
            Ok((name, deployment)) => groups.add(name, deployment),
            Err(cause) => entry.leave_out(cause),
        }
    }
    sections.iter().for_each(|section| groups.read_aliases(section));
    sections.iter().for_each(|section| groups.read_fallbacks(section));
    groups.write(&mut draft);

    if let Some(key) = file.get("general_settings").and_then(|it| it.get("master_key"))
        && let Some(variable) = secret(key, "MASTER_KEY", &mut draft)
    {
        let keys = Keys::default().with("key_env", variable).with("admin", true);
        draft.add(Section::Keys, "master", key.line, keys);
    }
    redis::convert(file, &mut draft);
    Ok(draft)
}
