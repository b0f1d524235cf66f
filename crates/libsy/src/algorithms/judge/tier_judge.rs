//! The judge that picks a tier, for an algorithm of one's own.

use switchyard_protocol::{LlmError, Request};

use super::{JudgeConfig, Rater};
use crate::algorithms::ConfigError;
use crate::algorithms::tier::{Tier, Tiers};
use crate::{Decision, Driver};

/// The judge of `llm_classifier`, which says whether a task needs the capable target.
#[derive(Debug)]
pub struct TierJudge {
    rater: Rater,
    tiers: Tiers,
}

impl TierJudge {
    /// Checks `config`, and builds a judge that picks between these two targets.
    pub fn new(config: JudgeConfig, capable: &str, efficient: &str) -> Result<Self, ConfigError> {
        config.rating.ensure_nothing_is_kept("for a `TierJudge`, which keeps no verdict")?;
        Ok(Self { rater: Rater::new(config)?, tiers: Tiers::new(capable, efficient) })
    }

    /// Asks the judge, and returns its pick without announcing it. With no verdict, that is the
    /// capable target. It fails only if the config says `fail_open = false`.
    pub async fn decide(&self, driver: &Driver, request: &Request) -> Result<Decision, LlmError> {
        let rating = self.rater.rate(driver, request).await?;
        Ok(self.rater.decide(&self.tiers, rating, Tier::Capable))
    }
}
