//! The price of a target that states none: from the user's price file, or the built-in list.
//! That list also knows context windows.

mod litellm;

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::Path;
use std::sync::LazyLock;

use http::Uri;
use serde::Deserialize;
use switchyard_libsy::Price;
use switchyard_llm_client::Provider;

use litellm::PriceFile;

static SELLERS: LazyLock<BTreeMap<String, Seller>> =
    LazyLock::new(|| toml::from_str(include_str!("list.toml")).expect("the list is tested"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Seller {
    host: String,
    #[serde(default)]
    models: BTreeMap<String, Price>,
    #[serde(default)]
    windows: BTreeMap<String, NonZeroU64>,
    /// The seller whose price holds, by the part of an id before its slash.
    #[serde(default)]
    resells: BTreeMap<String, String>,
}

#[derive(Default)]
pub(crate) struct Prices {
    file: PriceFile,
}

impl Prices {
    pub(crate) fn with_file(path: &Path) -> Result<Self, String> {
        let file = PriceFile::read(path)
            .map_err(|cause| format!("cannot use the price file {}: {cause}", path.display()))?;
        Ok(Self { file })
    }

    pub(crate) fn find(&self, provider: &Provider, model: &str) -> Option<Price> {
        match Seller::at(provider) {
            Some((name, seller)) => {
                self.file.sold_by(name, model).or_else(|| seller.find(|it| &it.models, model))
            }
            None => self.file.sold_by(provider.name(), model).or_else(|| self.file.named(model)),
        }
    }
}

pub(crate) fn listed_window(provider: &Provider, model: &str) -> Option<NonZeroU64> {
    Seller::at(provider)?.1.find(|it| &it.windows, model)
}

impl Seller {
    fn at(provider: &Provider) -> Option<(&'static String, &'static Self)> {
        let address: Uri = provider.base_url().parse().ok()?;
        let host = address.host()?;
        SELLERS.iter().find(|(_, seller)| seller.host.eq_ignore_ascii_case(host))
    }

    fn find<T: Copy>(&self, table: fn(&Self) -> &BTreeMap<String, T>, model: &str) -> Option<T> {
        if let Some((maker, model)) = model.split_once('/')
            && let Some(maker) = self.resells.get(maker)
        {
            // A reseller writes `4.5` where Anthropic writes `4-5`.
            let maker = SELLERS.get(maker)?;
            return maker
                .find(table, model)
                .or_else(|| maker.find(table, &model.replace('.', "-")));
        }
        table(self).get(model).or_else(|| table(self).get(undated(model)?)).copied()
    }
}

/// A snapshot's id without its `-20251001` or `-2025-04-14`.
fn undated(model: &str) -> Option<&str> {
    let (name, date) = model.split_once("-20")?;
    let digits = date.replace('-', "");
    (digits.len() == 6 && digits.bytes().all(|byte| byte.is_ascii_digit())).then_some(name)
}
