//! A target whose model is served at several places. Each of those is an upstream of its own.

use std::sync::Arc;

use http::HeaderMap;
use switchyard_protocol::{LlmRequest, Metadata, ModelId};
use switchyard_translation::Target;

use super::Upstream;
use crate::SettingError;
use crate::deployment::{Conversation, Deployment, DeploymentConfig};

impl Upstream {
    /// The target whose model `id` is served by `members`, of which there is at least one. They all
    /// have the target's name. An error comes with the index of the member at fault.
    #[doc(hidden)]
    pub fn with_deployments(
        id: ModelId,
        members: &[(DeploymentConfig, Self)],
    ) -> Result<Self, (usize, SettingError)> {
        let mut deployments: Vec<Self> = Vec::new();
        for (index, (config, member)) in members.iter().enumerate() {
            let (client, model) = (member.provider.name(), &member.config.id);
            let at_client = members.iter().filter(|(_, other)| other.provider.name() == client);
            let name = match &config.name {
                Some(name) => name.clone(),
                None if at_client.clone().count() > 1 => format!("{client}/{model}"),
                None => client.to_owned(),
            };
            if deployments.iter().any(|other| other.deployment_name() == Some(&name)) {
                let problem = format!("must tell this deployment from the other `{name}`");
                return Err((index, SettingError::new("name", problem)));
            }
            // The name is left out if it can be, so that a new name moves no conversation.
            let has_twin = at_client.filter(|(_, other)| other.config.id == *model).count() > 1;
            let identity = [client, model.as_str(), if has_twin { &name } else { "" }].join("\0");
            let deployment = Deployment::new(config, name, member.name.as_str(), &identity);
            let deployment = Some(deployment.map_err(|error| (index, error))?.into());
            deployments.push(Self { deployment, ..member.clone() });
        }
        Ok(Self::group(id, deployments))
    }

    /// The group stands for its members in routing, with the price of the one that serves most.
    pub(super) fn group(id: ModelId, members: Vec<Self>) -> Self {
        let rank = |member: &Self| member.deployment.as_ref().map(|it| (it.tier(), -it.weight));
        let usual = members.iter().reduce(|a, b| if rank(b) < rank(a) { b } else { a });
        let usual = usual.expect("a target has at least one deployment");
        let mut group = Self { deployment: None, ..usual.clone() };
        let windows: Option<Vec<_>> = members.iter().map(|it| it.config.context_window).collect();
        group.config.context_window = windows.into_iter().flatten().max();
        group.config.id = id;
        group.deployments = members.into_iter().map(Arc::new).collect();
        group
    }

    /// Everything that may be called for this target: its deployments, or else the target itself.
    #[doc(hidden)]
    pub fn deployments(&self) -> impl Iterator<Item = &Self> + Clone {
        let alone = self.deployments.is_empty().then_some(self);
        self.deployments.iter().map(|member| &**member).chain(alone)
    }

    /// Its name among the deployments of its target, if it is one.
    pub fn deployment_name(&self) -> Option<&str> {
        self.deployment.as_ref().map(|deployment| deployment.name.as_str())
    }

    /// The name of its target, and that of its deployment if it is one.
    #[doc(hidden)]
    pub fn full_name(&self) -> String {
        match self.deployment_name() {
            Some(deployment) => format!("{}/{deployment}", self.name),
            None => self.name.to_string(),
        }
    }

    /// Its deployments in the order in which `request` tries them. A plain target has none.
    #[doc(hidden)]
    pub fn deployments_for(
        &self,
        request: &LlmRequest,
        metadata: Option<&Metadata>,
        headers: &HeaderMap,
    ) -> Vec<&Arc<Self>> {
        if self.deployments.is_empty() {
            return Vec::new();
        }
        let conversation = Conversation::of(request, metadata, headers);
        let mut drawn: Vec<_> = (self.deployments.iter())
            .filter_map(|member| {
                let deployment = member.deployment.as_ref()?;
                Some((deployment.tier(), deployment.draw(conversation), member))
            })
            .collect();
        drawn.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        drawn.into_iter().map(|(.., member)| member).collect()
    }

    /// Has it refuse a request of which anything would be dropped or repaired, so that a fallback
    /// may answer instead.
    pub fn with_refuse_lossy(mut self, refuse_lossy: bool) -> Self {
        self.edit_targets(|target| target.refuse_lossy = refuse_lossy);
        self
    }

    /// Changes how requests are written for it, and for each of its deployments.
    pub(crate) fn edit_targets(&mut self, edit: impl Fn(&mut Target)) {
        edit(&mut self.target);
        for member in &mut self.deployments {
            edit(&mut Arc::make_mut(member).target);
        }
    }
}
