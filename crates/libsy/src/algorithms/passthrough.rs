//! One target, and others to try if it fails.

use switchyard_protocol::{LlmError, ModelId, Request, Response};

use crate::{Algorithm, Decision, Driver, async_trait};

/// Sends every request to one target.
#[derive(Clone, Debug)]
pub struct Passthrough {
    target: ModelId,
    fallbacks: Vec<ModelId>,
}

impl Passthrough {
    /// A route to `target`, and to each of `fallbacks` in turn if it fails.
    pub fn new<M: Into<ModelId>>(target: M, fallbacks: impl IntoIterator<Item = M>) -> Self {
        Self { target: target.into(), fallbacks: fallbacks.into_iter().map(Into::into).collect() }
    }
}

#[async_trait]
impl Algorithm for Passthrough {
    async fn route(&self, driver: &Driver, request: Request) -> Result<Response, LlmError> {
        let decision = Decision::new(self.target.clone(), "the route's target")
            .with_fallbacks(&self.fallbacks);
        driver.answer(request, decision).await
    }

    fn name(&self) -> &str {
        "passthrough"
    }
}
