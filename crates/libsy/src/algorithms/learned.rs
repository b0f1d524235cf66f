//! A router that was trained on recorded outcomes reads the prompt.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use switchyard_learn::Router;
use switchyard_protocol::{
    Block, BlockKind, LlmError, LlmRequest, ModelId, Request, Response, Role, Text,
};

use super::affinity::is_reminder;
use super::config::{ConfigError, RouteTable, TargetMention, ensure, suggestion};
use crate::{Algorithm, Decision, Driver, async_trait};

/// A file from `switchyard router train` picks a model from the user's latest words. A prompt
/// unlike its training data goes to the best model.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct LearnedConfig {
    /// The router file. In a config file, a relative path starts from that file's folder.
    pub file: PathBuf,
    /// The target for each model that the file names.
    pub targets: BTreeMap<String, String>,
    /// The score to give up in order to save the cost of the dearest model. It replaces the file's
    /// operating point, and so its quality bound.
    pub cost_weight: Option<f64>,
}

impl LearnedConfig {
    /// Routes with `file`. Each of `targets` is a model of the file, and the target for it.
    pub fn new<'a>(
        file: impl Into<PathBuf>,
        targets: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Self {
        let targets = targets.into_iter().map(|(model, target)| (model.into(), target.into()));
        Self { file: file.into(), targets: targets.collect(), cost_weight: None }
    }
}

/// Picks the model whose expected score is best worth its cost.
#[derive(Debug)]
pub struct Learned {
    router: Router,
    /// In the order of the router's models, which has the best first.
    targets: Vec<ModelId>,
}

impl Learned {
    /// Loads and checks the file of `config`, and builds the algorithm.
    pub fn new(config: LearnedConfig) -> Result<Self, ConfigError> {
        let mut router = Router::load(&config.file)
            .map_err(|error| ConfigError::new("file", format!("is of no use: {error}")))?;
        if let Some(weight) = config.cost_weight {
            let is_valid = weight.is_finite() && weight >= 0.0;
            ensure(is_valid, "cost_weight", &format!("must be 0 or more, not {weight}"))?;
            router = router.with_cost_weight(weight);
        }
        let models: Vec<&str> = router.models().iter().map(|model| &*model.name).collect();
        let unknown = config.targets.keys().filter(|name| !models.contains(&name.as_str()));
        let unknown = unknown.map(|name| {
            let error = ConfigError::new(name, "is no model of the router file");
            error.with_hint(suggestion(name, &models)).within("targets")
        });
        let missing = models.iter().filter(|model| !config.targets.contains_key(**model));
        let missing = missing.map(|model| {
            ConfigError::new("targets", format!("has no target for the model `{model}`"))
                .with_hint("add one, or train without that model")
        });
        ConfigError::gather(unknown.chain(missing).collect())?;
        let targets = models.iter().map(|model| config.targets[*model].as_str().into()).collect();
        Ok(Self { router, targets })
    }

    fn decide(&self, request: &LlmRequest) -> Decision {
        let unfamiliar = |reason| {
            let decision = Decision::new(self.targets[0].clone(), reason);
            decision.with_evidence("source", "unfamiliar").with_fallbacks(&self.targets)
        };
        let Some(prompt) = prompt(request) else {
            return unfamiliar("the prompt is not text alone");
        };
        let prediction = self.router.predict(&prompt.to_str());
        let decision = if prediction.is_familiar {
            let (pick, scores) = (self.router.choose(&prediction), &prediction.scores);
            let reason = match pick {
                0 => format!("expected to score {:.2}; no saving is worth its loss", scores[0]),
                _ => format!(
                    "expected to score {:.2}, against {:.2} for {}",
                    scores[pick], scores[0], self.targets[0]
                ),
            };
            let mut by_score: Vec<_> = self.targets.iter().zip(scores).collect();
            by_score.sort_by(|a, b| b.1.total_cmp(a.1));
            Decision::new(self.targets[pick].clone(), reason)
                .with_fallbacks(by_score.into_iter().map(|(target, _)| target))
                .with_evidence("source", "learned")
                .with_evidence("expected_score", scores[pick])
                .with_evidence("best_model_score", scores[0])
        } else {
            unfamiliar("the prompt is unlike the training data")
        };
        decision.with_evidence("familiarity", prediction.familiarity)
    }
}

/// The user's latest words, which hold through the tool calls that follow them.
fn prompt(request: &LlmRequest) -> Option<Text> {
    let is_said = |block: &&Block| {
        !matches!(block.kind, BlockKind::ToolResult(_))
            && !is_reminder(block)
            && !block.is_billing_line()
    };
    let mut from_user = request.messages.iter().filter(|message| message.role == Role::User);
    let latest = from_user.rfind(|message| message.blocks().any(|block| is_said(&block)))?;
    let texts: Option<Vec<_>> = latest.blocks().filter(is_said).map(Block::as_text).collect();
    Some(Text::join(texts?, "\n"))
}

#[async_trait]
impl Algorithm for Learned {
    async fn route(&self, driver: &Driver, request: Request) -> Result<Response, LlmError> {
        let decision = self.decide(&request.llm_request);
        driver.answer(request, decision).await
    }

    fn name(&self) -> &str {
        "learned"
    }
}

impl RouteTable for LearnedConfig {
    fn mentions(&self) -> Vec<TargetMention> {
        let targets = self.targets.iter();
        targets.map(|(model, target)| TargetMention::answer(&["targets", model], target)).collect()
    }

    fn build(self) -> Result<Arc<dyn Algorithm>, ConfigError> {
        Ok(Arc::new(Learned::new(self)?))
    }

    fn locate_files(&mut self, folder: &Path) {
        self.file = folder.join(&self.file);
    }
}
