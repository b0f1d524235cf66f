//! Serves an algorithm of its own, in which the small model answers unless it is unsure.
//!
//! `cargo run --package example-algorithm -- examples/algorithm/cascade.toml`

use std::future::{Pending, pending};
use std::path::PathBuf;

use anyhow::Context;
use switchyard_libsy::{Algorithm, Call, Decision, Driver, Purpose, async_trait};
use switchyard_protocol::{LlmError, Request, Response};
use switchyard_server::{Gateway, Listener, Loader};

struct Cascade;

#[async_trait]
impl Algorithm for Cascade {
    async fn route(&self, driver: &Driver, request: Request) -> Result<Response, LlmError> {
        let mut first_try = request.clone();
        first_try.llm_request.append_note("If you are in doubt, say only: UNSURE");
        let draft = driver.call(Call::new(Purpose::Draft, first_try, ["small".into()])).await?;
        let reply = draft.llm_response.into_agg().await?;

        if reply.joined_text().starts_with("UNSURE") {
            return driver.answer(request, Decision::new("big", "the small model is unsure")).await;
        }
        driver.decide(Decision::new("small", "the small model is sure"));
        Ok(Response { llm_response: reply.into(), metadata: draft.metadata })
    }

    fn name(&self) -> &str {
        "cascade"
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let path = PathBuf::from(std::env::args_os().nth(1).context("name a config file")?);
    let config = Loader::default().with_algorithm("cascade", Cascade).load(&path)?;
    let listener = Listener::bind(([127, 0, 0, 1], 0).into(), 1024)?;
    println!("{}", listener.url()?);
    listener.serve(Gateway::new(config), pending::<Pending<()>>()).await;
    Ok(())
}
