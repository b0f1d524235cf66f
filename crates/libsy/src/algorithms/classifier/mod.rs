//! The three modes of `llm_classifier`, in which a judge picks the model.

mod capability;
#[cfg(feature = "custom-classifier")]
mod custom;
mod escalation;
#[cfg(feature = "custom-classifier")]
mod sample;

pub use capability::{CapabilityClassifier, CapabilityConfig};
#[cfg(feature = "custom-classifier")]
pub use custom::{CustomClassifier, CustomConfig, Policy, PolicyType};
pub use escalation::{EscalationClassifier, EscalationConfig, EscalationRules};

const NAME: &str = "llm_task_classifier";
