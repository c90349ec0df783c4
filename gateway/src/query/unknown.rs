//! Metrics that were asked for and that no selected device has, so that a typo does not pass for no data.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;

use super::{Queries, QueryError, Selection};

/// These bound the search for the nearest name.
const UNKNOWN_MAX: usize = 8;
const CANDIDATES_MAX: usize = 10_000;
const COMPARED_LETTERS_MAX: usize = 64;
const DEVICES_PER_STEP: usize = 32;

pub struct UnknownMetric {
    pub name: String,
    pub nearest: Option<String>,
}

impl Queries {
    /// The first few of `names` that no device of `selection` has. None if it has no device.
    ///
    /// It reads on until it has met them all, so leave out those that an answer has shown.
    pub async fn unknown_metrics(
        &self,
        selection: Selection,
        mut names: BTreeSet<String>,
    ) -> Result<Vec<UnknownMetric>, QueryError> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let mut members = self.select(selection, None, 1).await?.without_tags();
        let mut known = BTreeSet::<Arc<str>>::new();
        loop {
            let ids = Vec::from_iter(members.next().await?.into_iter().map(|member| member.id));
            if ids.is_empty() {
                break;
            }
            for some in ids.chunks(DEVICES_PER_STEP) {
                let _turn = self.look_ups.acquire().await;
                for name in self.points.metric_names(some.into()).await?.into_iter().flatten() {
                    names.remove(&*name);
                    if known.len() < CANDIDATES_MAX {
                        known.insert(name);
                    }
                }
                if names.is_empty() {
                    return Ok(Vec::new());
                }
            }
        }
        let count = if known.is_empty() { 0 } else { UNKNOWN_MAX };
        let unknown = move |name: String| UnknownMetric {
            nearest: nearest(&name, &known).map(String::from),
            name,
        };
        self.compute(move || names.into_iter().take(count).map(unknown).collect()).await
    }
}

/// By the fewest edits, in any letter case. `climate.temp{core=0}` is almost as near as `temp`.
/// A name that differs in over two thirds of its letters is not near.
fn nearest<'a>(name: &str, known: &'a BTreeSet<Arc<str>>) -> Option<&'a str> {
    let folded =
        |text: &str| text.chars().take(COMPARED_LETTERS_MAX).collect::<String>().to_lowercase();
    let has_capital = |text: &str| text.contains(char::is_uppercase);
    let (is_capital, name) = (has_capital(name), folded(name));
    let distance = |known: &&str| {
        let bare = known.split('{').next().unwrap_or_default();
        let forms = [*known, bare, bare.rsplit('.').next().unwrap_or_default()].into_iter().dedup();
        let near = forms.map(folded).enumerate().filter_map(|(cuts, form)| {
            let edits = strsim::osa_distance(&name, &form);
            let letters = name.chars().count().max(form.chars().count());
            (3 * edits <= 2 * letters).then_some((edits, cuts))
        });
        near.min()
    };
    known
        .iter()
        .map(|known| &**known)
        .filter_map(|known| Some((distance(&known)?, has_capital(known) != is_capital, known)))
        .min()
        .map(|(.., known)| known)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_name_is_the_one_that_was_meant() {
        let known = "ENERGY.Power ENERGY.Total cpu.usage{core=0} air.temp temp Temp hum rssi";
        let known = known.split(' ').map(Arc::from).collect();
        for (typed, meant) in [
            ("tmep", "temp"),
            ("Hum", "hum"),
            ("temperature", "temp"),
            ("ENERGY_Total", "ENERGY.Total"),
            ("power", "ENERGY.Power"),
            ("cpu.usage", "cpu.usage{core=0}"),
        ] {
            assert_eq!(nearest(typed, &known), Some(meant), "{typed}");
        }
    }
}
