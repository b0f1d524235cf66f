//! The `--header` flag.

use anyhow::Context;
use http::{HeaderMap, HeaderName, HeaderValue};

#[derive(clap::Args)]
pub(crate) struct Headers {
    /// A header of each request, such as one that a route's condition reads
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE", value_parser = header)]
    headers: Vec<(HeaderName, HeaderValue)>,
}

impl Headers {
    pub(crate) fn to_map(&self) -> HeaderMap {
        self.headers.iter().cloned().collect()
    }
}

fn header(line: &str) -> anyhow::Result<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':').context("write it as `NAME: VALUE`")?;
    Ok((name.trim().parse()?, value.trim().parse()?))
}
